"""Markers for RViz and Foxglove."""

from collections.abc import Sequence
from typing import Any

from bev_perception.messages.kinds import New
from bev_perception.sensors.stamps import stamped

MARKER_ARRAY = "visualization_msgs/msg/MarkerArray"
_MARKER = "visualization_msgs/msg/Marker"


class Markers:
    """An array that replaces the previous frame's."""

    def __init__(self, stamp_ns: int, frame_id: str, new: New) -> None:
        self.array, self._new = new(MARKER_ARRAY), new
        self._clear = clear = stamped(new(_MARKER), stamp_ns, frame_id)
        clear.action = clear.DELETEALL
        self.array.markers.append(clear)

    def add(self, namespace: str, index: int, kind: str, rgb: Sequence[int], opacity: float) -> Any:
        marker = self._new(_MARKER)
        marker.header, marker.ns, marker.id = self._clear.header, namespace, index
        marker.type, marker.pose.orientation.w, colour = getattr(marker, kind), 1.0, marker.color
        colour.r, colour.g, colour.b = (value / 255 for value in rgb)
        colour.a = opacity
        self.array.markers.append(marker)
        return marker

    def arrow(
        self, namespace: str, index: int, rgb: Sequence[int], tip: Sequence[float], width: float
    ) -> Any:
        arrow = self.add(namespace, index, "ARROW", rgb, 1.0)
        arrow.points = [self._new("geometry_msgs/msg/Point") for _ in range(2)]
        arrow.points[1].x, arrow.points[1].y, arrow.points[1].z = tip
        arrow.scale.x, arrow.scale.y = width, width * 8 / 3
        return arrow
