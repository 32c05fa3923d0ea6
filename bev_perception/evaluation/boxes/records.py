"""Boxes as the records that are scored, and the ranges within which they count."""

from collections.abc import Sequence
from functools import lru_cache
from zlib import crc32

import numpy as np

from bev_perception.arrays import Array
from bev_perception.datasets.nuscenes.classes import attribute_of
from bev_perception.results.boxes.detections import MOVING_SPEED, Detections

SCORED_BOX = np.dtype(
    [
        ("center", float, 3),
        ("size", float, 3),
        ("yaw", float),
        ("velocity", float, 2),
        ("score", float),
        ("label", np.int32),
        ("frame", np.int32),
        ("attribute", np.uint32),
    ]
)
"""An unknown velocity is NaN. An attribute is its `attribute_code`."""
_RANGES = {"barrier": 30, "traffic_cone": 30, "bicycle": 40, "motorcycle": 40, "pedestrian": 40}
LONGEST_RANGE = 50


@lru_cache
def attribute_code(name: str) -> int:
    """The same in every process, and zero for none."""
    return crc32(name.encode())


def distances(boxes: Array) -> Array:
    return np.hypot(*boxes["center"][:, :2].T)


def within_range(boxes: Array, classes: Sequence[str], limit: float = np.inf) -> Array:
    ranges = np.array([min(_RANGES.get(name, LONGEST_RANGE), limit) for name in classes])
    return boxes[distances(boxes) < ranges[boxes["label"]]]


def records(detections: Detections, frame: int, *, named_attributes: bool) -> Array:
    """Where the truth names no attributes, whether a box moves stands in for one."""
    boxes = np.zeros(len(detections), SCORED_BOX)
    boxes[list(detections.array.dtype.names or ())], boxes["frame"] = detections.array, frame
    speeds = np.hypot(*boxes["velocity"].T)
    if not detections.velocity_known:
        boxes["velocity"] = np.nan
    if detections.attributes:
        boxes["attribute"] = list(map(attribute_code, detections.attributes))
    elif named_attributes:
        codes = [
            [attribute_code(attribute_of(c, moving)) for moving in (False, True)]
            for c in detections.classes
        ]
        boxes["attribute"] = np.array(codes)[boxes["label"], 1 * (speeds > MOVING_SPEED)]
    else:
        boxes["attribute"] = np.where(speeds > MOVING_SPEED, 2, 1) * ~np.isnan(
            boxes["velocity"][:, 0]
        )
    return boxes
