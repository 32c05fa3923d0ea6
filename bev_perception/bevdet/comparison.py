"""Which boxes of two models count as the same, for `quantize`."""

from math import dist

from bev_perception.results.boxes.detections import Box
from bev_perception.results.boxes.outputs import BoxResult
from bev_perception.seam.comparison import Comparison

_NEAR = 0.5
"""The most by which centres may differ in metres, and velocities in metres a second."""


def box_comparison(past_frames: int) -> Comparison:
    return Comparison("boxes", _boxes, _same_box, warm_up_frames=1 + past_frames)


def _boxes(result: BoxResult) -> list[Box] | None:
    """Leave out a frame without history, in which the temporal stages see what they rarely do."""
    return list(result.in_base) if result.in_base.velocity_known else None


def _same_box(one: Box, other: Box) -> bool:
    distance = dist(one.center, other.center)
    speed_difference = dist(one.velocity or [0, 0], other.velocity or [0, 0])
    return one.label == other.label and distance < _NEAR and speed_difference < _NEAR
