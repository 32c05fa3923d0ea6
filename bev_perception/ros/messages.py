"""Detections as ROS messages."""

from math import cos, sin
from typing import Any

from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point
from std_msgs.msg import ColorRGBA, Header
from vision_msgs.msg import Detection3D, Detection3DArray, ObjectHypothesisWithPose
from visualization_msgs.msg import Marker, MarkerArray

from bev_perception.bevdet.detections import Box, Detections
from bev_perception.sensors.stamps import SECOND

_PALETTE = [
    (1.0, 0.6, 0.0),
    (1.0, 0.4, 0.3),
    (0.9, 0.9, 0.3),
    (1.0, 0.2, 0.0),
    (0.7, 0.5, 0.3),
    (0.6, 0.6, 0.6),
    (1.0, 0.3, 0.8),
    (0.7, 0.4, 1.0),
    (0.2, 0.5, 1.0),
    (0.3, 0.9, 0.6),
]
_SLOWEST_ARROW = 0.2


def header(detections: Detections) -> Header:
    sec, nanosec = divmod(detections.stamp_ns, SECOND)
    return Header(stamp=Time(sec=sec, nanosec=nanosec), frame_id=detections.frame_id)


def place(box: Box, pose: Any, size: Any) -> None:
    """Fill a geometry_msgs Pose and Vector3, which is quicker than making new ones."""
    pose.position.x, pose.position.y, pose.position.z = box.center
    pose.orientation.z, pose.orientation.w = sin(box.yaw / 2), cos(box.yaw / 2)
    size.x, size.y, size.z = box.size


def detection_array(detections: Detections) -> Detection3DArray:
    array = Detection3DArray(header=header(detections))
    for box in detections:
        detection, result = Detection3D(header=array.header), ObjectHypothesisWithPose()
        place(box, detection.bbox.center, detection.bbox.size)
        result.hypothesis.class_id, result.hypothesis.score = box.label, box.score
        result.pose.pose = detection.bbox.center
        detection.results.append(result)
        array.detections.append(detection)
    return array


def marker_array(detections: Detections) -> MarkerArray:
    """Boxes, and arrows as long as a second's travel. They replace the previous frame's."""
    stamped = header(detections)
    markers = [Marker(header=stamped, action=Marker.DELETEALL)]
    for index, box in enumerate(detections):
        red, green, blue = _PALETTE[detections.classes.index(box.label) % len(_PALETTE)]
        cube = Marker(header=stamped, ns=box.label, id=index, type=Marker.CUBE)
        cube.color = ColorRGBA(r=red, g=green, b=blue, a=0.6)
        place(box, cube.pose, cube.scale)
        markers.append(cube)
        if box.velocity and abs(complex(*box.velocity)) > _SLOWEST_ARROW:
            arrow = Marker(header=stamped, ns="velocity", id=index, type=Marker.ARROW)
            arrow.color = ColorRGBA(r=red, g=green, b=blue, a=1.0)
            arrow.pose.position = cube.pose.position
            arrow.points = [Point(), Point(x=box.velocity[0], y=box.velocity[1])]
            arrow.scale.x, arrow.scale.y = 0.15, 0.4
            markers.append(arrow)
    return MarkerArray(markers=markers)
