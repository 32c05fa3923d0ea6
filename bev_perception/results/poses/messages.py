"""Converts poses to and from vision_msgs, and to markers and TF."""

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

_AXIS_LENGTH = 0.75
"""The length of the arrows of an object's axes, as a share of its box's longest side."""


def pose_array(poses: Poses, new: New) -> Any:
    """Return poses as a Detection3DArray.

    Each hypothesis has the pose of the object's own frame, which need not be its box's middle.
    """
    array = stamped(new(DETECTION_ARRAY), poses.stamp_ns, poses.frame_id)
    for pose in poses.poses:
        quaternion = pose.orientation
        detection = new("vision_msgs/msg/Detection3D")
        detection.header = array.header
        detection.id = pose.id
        _fill_pose(detection.bbox.center, pose.box_centre.tolist(), quaternion)
        _fill_vector(detection.bbox.size, pose.object.size.tolist())

        result = new("vision_msgs/msg/ObjectHypothesisWithPose")
        result.hypothesis.class_id = pose.object.name
        result.hypothesis.score = pose.score
        _fill_pose(result.pose.pose, pose.position, quaternion)
        detection.results.append(result)
        array.detections.append(detection)
    return array


def pose_markers(poses: Poses, new: New) -> Any:
    """Return poses as markers: each object's box, and an arrow along each of its axes."""
    markers = Markers(poses.stamp_ns, poses.frame_id, new)
    for index, pose in enumerate(poses.poses):
        name = pose.object.name
        size = pose.object.size
        quaternion = pose.orientation
        cube = markers.add(name, index, "CUBE", class_colour(name), opacity=0.4)
        _fill_pose(cube.pose, pose.box_centre.tolist(), quaternion)
        _fill_vector(cube.scale, size.tolist())

        tips = _AXIS_LENGTH * size.max() * np.eye(3)
        for axis, tip in enumerate(tips.tolist()):
            arrow = markers.arrow("axes", 3 * index + axis, AXIS_COLOURS[axis], tip, width=0.004)
            _fill_pose(arrow.pose, pose.position, quaternion)
    return markers.array


def pose_transforms(prefix: str, poses: Poses, new: New) -> Any:
    """Return a TF message with a frame for each object, or None if there is no pose."""
    message = new(TF)
    for pose in poses.poses:
        entry = stamped(new("geometry_msgs/msg/TransformStamped"), poses.stamp_ns, poses.frame_id)
        name_without_spaces = "_".join(pose.id.split())
        entry.child_frame_id = prefix + name_without_spaces.lstrip("/")
        _fill_vector(entry.transform.translation, pose.position)
        _fill_quaternion(entry.transform.rotation, pose.orientation)
        message.transforms.append(entry)
    return message if poses.poses else None


def read_pose_array(message: Any, objects: Mapping[str, RigidObject]) -> Iterator[Pose]:
    """Yield the poses in a Detection3DArray whose best hypothesis names one of these objects.

    If that hypothesis has no position, the pose is taken from the detection's box.
    """
    for detection in message.detections:
        if not detection.results:
            continue
        best = max(detection.results, key=lambda result: result.hypothesis.score)
        rigid_object = objects.get(best.hypothesis.class_id)
        if not rigid_object:
            continue

        has_position = any(_read_vector(best.pose.pose.position))
        is_of_box = not has_position and detection.bbox.size.x != 0
        pose = detection.bbox.center if is_of_box else best.pose.pose
        position = _read_vector(pose.position)
        quaternion = [*_read_vector(pose.orientation), pose.orientation.w]
        if not np.isfinite(position + quaternion).all() or not any(quaternion):
            raise PerceptionError(
                f"the {rigid_object.name} at {stamp_ns(message)} ns has no valid pose"
            )

        frame_from_object = np.eye(4)
        frame_from_object[:3, :3] = Rotation.from_quat(quaternion).as_matrix()
        frame_from_object[:3, 3] = position
        if is_of_box:
            frame_from_object[:3, 3] -= frame_from_object[:3, :3] @ rigid_object.box_centre
        yield Pose(rigid_object, best.hypothesis.score, frame_from_object)


def _fill_pose(pose: Any, position: Sequence[float], quaternion: Sequence[float]) -> None:
    _fill_vector(pose.position, position)
    _fill_quaternion(pose.orientation, quaternion)


def _fill_vector(vector: Any, xyz: Sequence[float]) -> None:
    vector.x, vector.y, vector.z = xyz


def _fill_quaternion(quaternion: Any, xyzw: Sequence[float]) -> None:
    quaternion.x, quaternion.y, quaternion.z, quaternion.w = xyzw


def _read_vector(vector: Any) -> list[float]:
    return [vector.x, vector.y, vector.z]
