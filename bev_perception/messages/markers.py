"""Detections as markers for RViz and Foxglove."""

from typing import Any

from bev_perception.bevdet.detections import Detections
from bev_perception.drawing.palette import class_colour
from bev_perception.messages.boxes import New, place
from bev_perception.sensors.stamps import stamped

MARKER_ARRAY = "visualization_msgs/msg/MarkerArray"
_MARKER = "visualization_msgs/msg/Marker"


def marker_array(detections: Detections, new: New) -> Any:
    """Boxes, and arrows as long as a second's travel. They replace the previous frame's."""
    array, clear = (
        new(MARKER_ARRAY),
        stamped(new(_MARKER), detections.stamp_ns, detections.frame_id),
    )
    clear.action = clear.DELETEALL
    array.markers.append(clear)

    def add(namespace: str, index: int, kind: int, label: str, opacity: float) -> Any:
        marker = new(_MARKER)
        marker.header, marker.ns, marker.id, marker.type = clear.header, namespace, index, kind
        colour, marker.pose.orientation.w = marker.color, 1.0
        colour.r, colour.g, colour.b = (value / 255 for value in class_colour(label))
        colour.a = opacity
        array.markers.append(marker)
        return marker

    for index, box in enumerate(detections):
        cube = add(box.label, index, clear.CUBE, box.label, 0.6)
        place(box, cube.pose, cube.scale)
        if box.velocity and box.moving:
            arrow = add("velocity", index, clear.ARROW, box.label, 1.0)
            arrow.pose.position = cube.pose.position
            arrow.points = [new("geometry_msgs/msg/Point") for _ in range(2)]
            arrow.points[1].x, arrow.points[1].y = box.velocity
            arrow.scale.x, arrow.scale.y = 0.15, 0.4
    return array
