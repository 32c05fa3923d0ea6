"""Boxes as vision_msgs, Autoware's messages and markers."""

from collections.abc import Iterator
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
_AUTOWARE_LABELS = {name: label for label, name in enumerate(_AUTOWARE_CLASSES)}
_AUTOWARE_LABELS["construction_vehicle"] = _AUTOWARE_LABELS["truck"]


def place(box: Box, pose: Any, size: Any) -> None:
    """Fill a geometry_msgs Pose and Vector3, which is quicker than making new ones."""
    pose.position.x, pose.position.y, pose.position.z = box.center
    pose.orientation.z, pose.orientation.w = sin(box.yaw / 2), cos(box.yaw / 2)
    size.x, size.y, size.z = box.size


def detection_array(detections: Detections, new: New) -> Any:
    array = stamped(new(DETECTION_ARRAY), detections.stamp_ns, detections.frame_id)
    for box in detections:
        detection = new("vision_msgs/msg/Detection3D")
        detection.header, detection.id = array.header, "" if box.id is None else str(box.id)
        place(box, detection.bbox.center, detection.bbox.size)
        result = new("vision_msgs/msg/ObjectHypothesisWithPose")
        result.hypothesis.class_id, result.hypothesis.score = box.label, box.score
        result.pose.pose = detection.bbox.center
        detection.results.append(result)
        if box.attribute:
            detection.results.append(new("vision_msgs/msg/ObjectHypothesisWithPose"))
            detection.results[1].hypothesis.class_id = ATTRIBUTE + box.attribute
        array.detections.append(detection)
    return array


def detected_objects(detections: Detections, new: New) -> Any:
    message = stamped(new(DETECTED_OBJECTS), detections.stamp_ns, detections.frame_id)
    for box in detections:
        detected = new("autoware_perception_msgs/msg/DetectedObject")
        detected.existence_probability = box.score
        kind = new("autoware_perception_msgs/msg/ObjectClassification")
        kind.label, kind.probability = _AUTOWARE_LABELS.get(box.label, kind.UNKNOWN), 1.0
        detected.classification.append(kind)
        detected.shape.type = detected.shape.BOUNDING_BOX
        kinematics = detected.kinematics
        place(box, kinematics.pose_with_covariance.pose, detected.shape.dimensions)
        kinematics.orientation_availability = kinematics.AVAILABLE
        if box.velocity:
            # Autoware wants the twist along the object's own axes.
            linear = kinematics.twist_with_covariance.twist.linear
            linear.x, linear.y = _turned(box.velocity[0], box.velocity[1], -box.yaw)
            kinematics.has_twist = True
        message.objects.append(detected)
    return message


def marker_array(detections: Detections, new: New) -> Any:
    """Boxes, and arrows as long as a second's travel."""
    markers = Markers(detections.stamp_ns, detections.frame_id, new)
    for index, box in enumerate(detections):
        cube = markers.add(box.label, index, "CUBE", colour := class_colour(box.label), 0.6)
        place(box, cube.pose, cube.scale)
        if box.velocity and box.moving:
            arrow = markers.arrow("velocity", index, colour, [*box.velocity, 0.0], 0.15)
            arrow.pose.position = cube.pose.position
    return markers.array


def read_detection_array(message: Any) -> Iterator[Box]:
    for detection in message.detections:
        best = max((r.hypothesis for r in detection.results), key=lambda h: h.score, default=None)
        label, score = (best.class_id, best.score) if best else ("unknown", 0.0)
        box = _box(label, score, detection.bbox.center, detection.bbox.size)
        last = detection.results[-1].hypothesis.class_id if best else ""
        yield (
            box._replace(attribute=last[len(ATTRIBUTE) :]) if last.startswith(ATTRIBUTE) else box
        )


def read_detected_objects(message: Any) -> Iterator[Box]:
    for detected in message.objects:
        best = max(detected.classification, key=lambda kind: kind.probability, default=None)
        label = _AUTOWARE_CLASSES[best.label if best and best.label < len(_AUTOWARE_CLASSES) else 0]
        kinematics = detected.kinematics
        pose, linear = (
            kinematics.pose_with_covariance.pose,
            kinematics.twist_with_covariance.twist.linear,
        )
        box = _box(label, detected.existence_probability, pose, detected.shape.dimensions)
        yield (
            box._replace(velocity=_turned(linear.x, linear.y, box.yaw))
            if kinematics.has_twist
            else box
        )


def _box(label: str, score: float, pose: Any, size: Any) -> Box:
    p, q = pose.position, pose.orientation
    yaw = atan2(2 * (q.w * q.z + q.x * q.y), 1 - 2 * (q.y * q.y + q.z * q.z))
    return Box(label, score, [p.x, p.y, p.z], [size.x, size.y, size.z], yaw, None)


def _turned(x: float, y: float, angle: float) -> list[float]:
    return [cos(angle) * x - sin(angle) * y, sin(angle) * x + cos(angle) * y]
