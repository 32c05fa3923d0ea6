"""Makes markers for RViz and Foxglove."""

from collections.abc import Sequence
from typing import Any

from bev_perception.messages.kinds import New
from bev_perception.sensors.stamps import stamped

MARKER_ARRAY = "visualization_msgs/msg/MarkerArray"
_MARKER = "visualization_msgs/msg/Marker"
_POINT = "geometry_msgs/msg/Point"


class Markers:
    """Builds the MarkerArray of one frame, which replaces the previous frame's."""

    def __init__(self, stamp_ns: int, frame_id: str, new: New) -> None:
        self._new = new
        self.array = new(MARKER_ARRAY)
        """The message, with every marker that has been added so far."""
        delete_all = stamped(new(_MARKER), stamp_ns, frame_id)
        delete_all.action = delete_all.DELETEALL
        self.array.markers.append(delete_all)
        self._header = delete_all.header

    def add(self, namespace: str, index: int, kind: str, rgb: Sequence[int], opacity: float) -> Any:
        """Add a marker, and return it for the caller to place and size.

        `kind` names one of Marker's types, such as "CUBE".
        """
        marker = self._new(_MARKER)
        marker.header = self._header
        marker.ns = namespace
        marker.id = index
        marker.type = getattr(marker, kind)
        marker.pose.orientation.w = 1.0
        colour = marker.color
        colour.r, colour.g, colour.b = (channel / 255 for channel in rgb)
        colour.a = opacity
        self.array.markers.append(marker)
        return marker

    def arrow(
        self, namespace: str, index: int, rgb: Sequence[int], tip: Sequence[float], width: float
    ) -> Any:
        """Add an arrow from its own origin to `tip`, and return it for the caller to place."""
        arrow = self.add(namespace, index, "ARROW", rgb, opacity=1.0)
        start = self._new(_POINT)
        end = self._new(_POINT)
        end.x, end.y, end.z = tip
        arrow.points = [start, end]
        # An arrow's scale holds the diameters of its shaft and its head.
        arrow.scale.x = width
        arrow.scale.y = width * 8 / 3
        return arrow
