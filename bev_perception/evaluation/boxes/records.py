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
"""A box as it is scored. An unknown velocity is NaN, and an attribute is its `attribute_code`."""
LONGEST_RANGE = 50
"""The distance in metres within which a box counts, unless its class has a shorter range."""
_SHORTER_RANGES = {
    "barrier": 30,
    "traffic_cone": 30,
    "bicycle": 40,
    "motorcycle": 40,
    "pedestrian": 40,
}
# These codes stand in for attributes where the truth names none.
_NO_ATTRIBUTE = 0
_STANDING = 1
_MOVING = 2


@lru_cache
def attribute_code(name: str) -> int:
    """Return a number for an attribute that is the same in every process, and zero for none."""
    return crc32(name.encode())


def distances(boxes: Array) -> Array:
    """Return each box's distance from the origin, along the ground."""
    return np.hypot(*boxes["center"][:, :2].T)


def within_range(boxes: Array, classes: Sequence[str], limit: float = np.inf) -> Array:
    """Return the boxes that are nearer than both their class's range and `limit`."""
    ranges = np.array([min(_SHORTER_RANGES.get(name, LONGEST_RANGE), limit) for name in classes])
    return boxes[distances(boxes) < ranges[boxes["label"]]]


def records(detections: Detections, frame: int, *, named_attributes: bool) -> Array:
    """Return one frame's boxes as SCORED_BOX records.

    Boxes without attributes get them by whether they move: nuScenes' own if the truth has
    `named_attributes`, and otherwise codes that stand in for them.
    """
    boxes = np.zeros(len(detections), SCORED_BOX)
    shared_fields = list(detections.array.dtype.names or ())
    boxes[shared_fields] = detections.array
    boxes["frame"] = frame
    is_moving = np.hypot(*boxes["velocity"].T) > MOVING_SPEED
    if not detections.velocity_known:
        boxes["velocity"] = np.nan

    if detections.attributes:
        boxes["attribute"] = [attribute_code(name) for name in detections.attributes]
    elif named_attributes:
        moving_codes = _usual_attribute_codes(detections.classes, moving=True)
        standing_codes = _usual_attribute_codes(detections.classes, moving=False)
        labels = boxes["label"]
        boxes["attribute"] = np.where(is_moving, moving_codes[labels], standing_codes[labels])
    else:
        motion_codes = np.where(is_moving, _MOVING, _STANDING)
        is_unknown = np.isnan(boxes["velocity"][:, 0])
        boxes["attribute"] = np.where(is_unknown, _NO_ATTRIBUTE, motion_codes)
    return boxes


def _usual_attribute_codes(classes: Sequence[str], *, moving: bool) -> Array:
    """Return for each class the code of the attribute that it has when it moves, or stands."""
    return np.array([attribute_code(attribute_of(name, moving)) for name in classes])
