"""Poses as vision_msgs, markers and TF."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from bev_perception.drawing.palette import AXIS_COLOURS, class_colour
from bev_perception.errors import PerceptionError
from bev_perception.messages.kinds import DETECTION_ARRAY, TF, New
from bev_perception.messages.markers import Markers
from bev_perception.results.poses.objects import RigidObject
from bev_perception.results.poses.poses import Pose, Poses
from bev_perception.sensors.stamps import stamp_ns, stamped


def _fill(position: Any, orientation: Any, place: Sequence[float], turn: Sequence[float]) -> None:
    position.x, position.y, position.z = place
    orientation.x, orientation.y, orientation.z, orientation.w = turn


def pose_array(found: Poses, new: New) -> Any:
    """The hypothesis has the pose of the object's own frame, which need not be its box's middle."""
    array = stamped(new(DETECTION_ARRAY), found.stamp_ns, found.frame_id)
    for pose in found.poses:
        detection = new("vision_msgs/msg/Detection3D")
        result = new("vision_msgs/msg/ObjectHypothesisWithPose")
        detection.header, detection.id, box, turn = (
            array.header,
            pose.id,
            detection.bbox,
            pose.orientation,
        )
        _fill(box.center.position, box.center.orientation, pose.box_centre.tolist(), turn)
        box.size.x, box.size.y, box.size.z = pose.object.size.tolist()
        result.hypothesis.class_id, result.hypothesis.score = pose.object.name, pose.score
        _fill(result.pose.pose.position, result.pose.pose.orientation, pose.position, turn)
        detection.results.append(result)
        array.detections.append(detection)
    return array


def pose_markers(found: Poses, new: New) -> Any:
    markers = Markers(found.stamp_ns, found.frame_id, new)
    for index, pose in enumerate(found.poses):
        name, size, turn = pose.object.name, pose.object.size, pose.orientation
        cube = markers.add(name, index, "CUBE", class_colour(name), 0.4)
        _fill(cube.pose.position, cube.pose.orientation, pose.box_centre.tolist(), turn)
        cube.scale.x, cube.scale.y, cube.scale.z = size.tolist()
        for axis, tip in enumerate((0.75 * size.max() * np.eye(3)).tolist()):
            arrow = markers.arrow("axes", 3 * index + axis, AXIS_COLOURS[axis], tip, 0.004)
            _fill(arrow.pose.position, arrow.pose.orientation, pose.position, turn)
    return markers.array


def pose_transforms(prefix: str, found: Poses, new: New) -> Any:
    """None if there is no pose."""
    message = new(TF)
    for pose in found.poses:
        each = stamped(new("geometry_msgs/msg/TransformStamped"), found.stamp_ns, found.frame_id)
        each.child_frame_id = prefix + "_".join(pose.id.split()).lstrip("/")
        _fill(each.transform.translation, each.transform.rotation, pose.position, pose.orientation)
        message.transforms.append(each)
    return message if found.poses else None


def read_pose_array(message: Any, objects: Mapping[str, RigidObject]) -> Iterator[Pose]:
    """Those of these objects. A hypothesis without a pose is taken to be that of its box."""
    for detection in (each for each in message.detections if each.results):
        best = max(detection.results, key=lambda result: result.hypothesis.score)
        if not (kind := objects.get(best.hypothesis.class_id)):
            continue
        own, matrix = best.pose.pose.position, np.eye(4)
        has_own = own.x or own.y or own.z or not detection.bbox.size.x
        pose = best.pose.pose if has_own else detection.bbox.center
        p, q = pose.position, pose.orientation
        values = [p.x, p.y, p.z, q.x, q.y, q.z, q.w]
        if not np.isfinite(values).all() or not any(values[3:]):
            raise PerceptionError(f"the {kind.name} at {stamp_ns(message)} ns has no valid pose")
        matrix[:3, :3] = Rotation.from_quat(values[3:]).as_matrix()
        matrix[:3, 3] = values[:3] - matrix[:3, :3] @ kind.box_centre * (not has_own)
        yield Pose(kind, best.hypothesis.score, matrix)
