"""The result of a 3D detector, and its topics, JSON and picture."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from bev_perception.arrays import Array
from bev_perception.messages.kinds import DETECTION_ARRAY, TF, New
from bev_perception.messages.markers import MARKER_ARRAY
from bev_perception.messages.sensors import tf, transform
from bev_perception.results.boxes.detections import Detections
from bev_perception.results.boxes.messages import (
    DETECTED_OBJECTS,
    detected_objects,
    detection_array,
    marker_array,
)
from bev_perception.results.boxes.picture import picture
from bev_perception.results.jsonl import format_line
from bev_perception.results.outputs import Outputs, OutputTopic
from bev_perception.sensors.frame import Frame

_DECIMALS = 6


class BoxResult(NamedTuple):
    """The boxes of one frame."""

    frame: Frame
    """The frame, without any image that could not be used."""
    in_base: Detections
    detections: Detections
    """The same boxes in the output frame."""
    seconds: float
    """The time that decoding, inference and tracking took, without the waits between them."""


class BoxOutputs(Outputs[BoxResult]):
    """The outputs of 3D boxes, for vision_msgs, for Autoware and for RViz."""

    def __init__(self, radius: float) -> None:
        """The picture from above reaches `radius` metres from the vehicle."""
        self._radius = radius

    def topics(self, queue: int) -> Sequence[OutputTopic[BoxResult]]:
        return [
            OutputTopic("/tf", TF, _vehicle_pose, published=False),
            OutputTopic(
                "~/objects",
                DETECTED_OBJECTS,
                lambda result, new: detected_objects(result.detections, new),
                optional=True,
            ),
            OutputTopic(
                "~/detections",
                DETECTION_ARRAY,
                lambda result, new: detection_array(result.detections, new),
            ),
            OutputTopic(
                "~/markers", MARKER_ARRAY, lambda result, new: marker_array(result.detections, new)
            ),
        ]

    def json_line(self, result: BoxResult) -> str:
        detections = result.detections
        return format_line(detections.stamp_ns, detections.frame_id, boxes=_json_boxes(detections))

    def picture(self, result: BoxResult) -> Array:
        return picture(result.frame, list(result.in_base), [], self._radius)


def _vehicle_pose(result: BoxResult, _: New) -> Any:
    """Return the TF that a viewer of a recorded result needs, if there is any."""
    frame = result.frame
    parent, parent_from_base = frame.output or (frame.odom_frame_id, frame.odom_from_base)
    if parent_from_base is None or parent == frame.frame_id:
        return None
    return tf(transform(frame.stamp_ns, parent, frame.frame_id, parent_from_base))


def _json_boxes(detections: Detections) -> list[dict[str, object]]:
    def rounded(field: str) -> list[Any]:
        return detections.array[field].astype(float).round(_DECIMALS).tolist()

    unknown = [None] * len(detections)
    rows = zip(
        detections.array["label"].tolist(),
        rounded("score"),
        rounded("center"),
        rounded("size"),
        rounded("yaw"),
        rounded("velocity") if detections.velocity_known else unknown,
        unknown if detections.ids is None else detections.ids.tolist(),
        strict=True,
    )
    return [
        {
            "label": detections.classes[label],
            "score": score,
            "center": center,
            "size": size,
            "yaw": yaw,
            "velocity": velocity,
            "id": track,
        }
        for label, score, center, size, yaw, velocity, track in rows
    ]
