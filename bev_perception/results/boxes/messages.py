"""Converts boxes to and from vision_msgs and Autoware's messages, and to markers."""

from collections.abc import Iterable, Iterator
from math import atan2, cos, sin
from typing import Any

from bev_perception.drawing.palette import class_colour
from bev_perception.messages.kinds import ATTRIBUTE, DETECTION_ARRAY, New
from bev_perception.messages.markers import Markers
from bev_perception.results.boxes.detections import Box, Detections
from bev_perception.sensors.stamps import stamped

DETECTED_OBJECTS = "autoware_perception_msgs/msg/DetectedObjects"

_AUTOWARE_CLASSES = [
    "unknown",
    "car",
    "truck",
    "bus",
    "trailer",
    "motorcycle",
    "bicycle",
    "pedestrian",
]
"""The classes of Autoware's ObjectClassification, in the order of their labels."""
_AUTOWARE_LABELS = {name: label for label, name in enumerate(_AUTOWARE_CLASSES)}
_AUTOWARE_LABELS["construction_vehicle"] = _AUTOWARE_LABELS["truck"]
_HYPOTHESIS = "vision_msgs/msg/ObjectHypothesisWithPose"


def detection_array(detections: Detections, new: New) -> Any:
    """Return boxes as a Detection3DArray. A box's attribute becomes its second hypothesis."""
    array = stamped(new(DETECTION_ARRAY), detections.stamp_ns, detections.frame_id)
    for box in detections:
        detection = new("vision_msgs/msg/Detection3D")
        detection.header = array.header
        detection.id = "" if box.id is None else str(box.id)
        _fill_pose_and_size(box, detection.bbox.center, detection.bbox.size)

        result = new(_HYPOTHESIS)
        result.hypothesis.class_id = box.label
        result.hypothesis.score = box.score
        result.pose.pose = detection.bbox.center
        detection.results.append(result)
        if box.attribute:
            attribute = new(_HYPOTHESIS)
            attribute.hypothesis.class_id = ATTRIBUTE + box.attribute
            detection.results.append(attribute)
        array.detections.append(detection)
    return array


def detected_objects(detections: Detections, new: New) -> Any:
    """Return boxes as Autoware's DetectedObjects."""
    message = stamped(new(DETECTED_OBJECTS), detections.stamp_ns, detections.frame_id)
    for box in detections:
        detected = new("autoware_perception_msgs/msg/DetectedObject")
        detected.existence_probability = box.score

        classification = new("autoware_perception_msgs/msg/ObjectClassification")
        classification.label = _AUTOWARE_LABELS.get(box.label, classification.UNKNOWN)
        classification.probability = 1.0
        detected.classification.append(classification)

        detected.shape.type = detected.shape.BOUNDING_BOX
        kinematics = detected.kinematics
        _fill_pose_and_size(box, kinematics.pose_with_covariance.pose, detected.shape.dimensions)
        kinematics.orientation_availability = kinematics.AVAILABLE
        if box.velocity:
            # Autoware wants the twist along the object's own axes.
            linear = kinematics.twist_with_covariance.twist.linear
            linear.x, linear.y = _rotated(box.velocity[0], box.velocity[1], -box.yaw)
            kinematics.has_twist = True
        message.objects.append(detected)
    return message


def marker_array(detections: Detections, new: New) -> Any:
    """Return boxes as markers. Each that moves gets an arrow as long as a second's travel."""
    markers = Markers(detections.stamp_ns, detections.frame_id, new)
    for index, box in enumerate(detections):
        colour = class_colour(box.label)
        cube = markers.add(box.label, index, "CUBE", colour, opacity=0.6)
        _fill_pose_and_size(box, cube.pose, cube.scale)
        if box.velocity and box.moving:
            arrow = markers.arrow("velocity", index, colour, tip=[*box.velocity, 0.0], width=0.15)
            arrow.pose.position = cube.pose.position
    return markers.array


def read_detection_array(message: Any) -> Iterator[Box]:
    """Yield the boxes of a Detection3DArray, each with the class of its best hypothesis."""
    for detection in message.detections:
        bbox = detection.bbox
        hypotheses = [result.hypothesis for result in detection.results]
        if not hypotheses:
            yield _read_box("unknown", 0.0, bbox.center, bbox.size)
            continue
        best = max(hypotheses, key=lambda hypothesis: hypothesis.score)
        box = _read_box(best.class_id, best.score, bbox.center, bbox.size)
        last_class = hypotheses[-1].class_id
        if last_class.startswith(ATTRIBUTE):
            box = box._replace(attribute=last_class.removeprefix(ATTRIBUTE))
        yield box


def read_detected_objects(message: Any) -> Iterator[Box]:
    """Yield the boxes of Autoware's DetectedObjects."""
    for detected in message.objects:
        label = _likeliest_class(detected.classification)
        kinematics = detected.kinematics
        pose = kinematics.pose_with_covariance.pose
        box = _read_box(label, detected.existence_probability, pose, detected.shape.dimensions)
        if kinematics.has_twist:
            linear = kinematics.twist_with_covariance.twist.linear
            box = box._replace(velocity=_rotated(linear.x, linear.y, box.yaw))
        yield box


def _likeliest_class(classifications: Iterable[Any]) -> str:
    best = max(classifications, key=lambda candidate: candidate.probability, default=None)
    if best and best.label < len(_AUTOWARE_CLASSES):
        return _AUTOWARE_CLASSES[best.label]
    return "unknown"


def _fill_pose_and_size(box: Box, pose: Any, size: Any) -> None:
    """Fill a geometry_msgs Pose and Vector3, which is quicker than making new ones."""
    pose.position.x, pose.position.y, pose.position.z = box.center
    pose.orientation.z = sin(box.yaw / 2)
    pose.orientation.w = cos(box.yaw / 2)
    size.x, size.y, size.z = box.size


def _read_box(label: str, score: float, pose: Any, size: Any) -> Box:
    """Return the box of a geometry_msgs Pose and Vector3. Any pitch and roll are dropped."""
    center = [pose.position.x, pose.position.y, pose.position.z]
    q = pose.orientation
    yaw = atan2(2 * (q.w * q.z + q.x * q.y), 1 - 2 * (q.y * q.y + q.z * q.z))
    return Box(label, score, center, [size.x, size.y, size.z], yaw, velocity=None)


def _rotated(x: float, y: float, angle: float) -> list[float]:
    return [cos(angle) * x - sin(angle) * y, sin(angle) * x + cos(angle) * y]
