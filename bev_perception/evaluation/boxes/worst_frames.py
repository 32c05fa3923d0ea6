"""Finds and draws the frames with the most misses and false boxes."""

from base64 import b64encode
from collections.abc import Sequence

import cv2
import numpy as np

from bev_perception.arrays import Array
from bev_perception.evaluation.boxes.matching import matches, ranked
from bev_perception.evaluation.boxes.metrics import ERROR_DISTANCE
from bev_perception.evaluation.boxes.tally import Picture
from bev_perception.results.boxes.detections import Detections
from bev_perception.results.boxes.picture import from_above, picture
from bev_perception.sensors.frame import Frame

WORST_FRAMES = 4
_CONFIDENT = 0.3
"""The score above which the node publishes a box by default."""


def confident(detections: Array) -> Array:
    """Those that the node would publish by default, ranked."""
    return ranked(detections[detections["score"] > _CONFIDENT])


def confident_matches(truth: Array, detections: Array) -> tuple[Array, Array]:
    """The confident detections, and the true box that each takes, or -1."""
    found = confident(detections)
    return found, matches(truth, found, [ERROR_DISTANCE])[0]


def mistakes(truth: Array, detections: Array, frames: range) -> Array:
    """[frame, 2]: true boxes missed, and confident detections that match none."""
    found, partners = confident_matches(truth, detections)
    wrong = np.delete(truth["frame"], partners[partners >= 0]), found["frame"][partners < 0]
    return np.column_stack([np.bincount(w - frames.start, minlength=len(frames)) for w in wrong])


def draw_mistakes(
    stamp_ns: int,
    counts: Array,
    boxes: tuple[Array, Array],
    classes: Sequence[str],
    radius: float,
    frame: Frame | None = None,
) -> Picture:
    """`boxes` are one frame's truth and detections. Without a frame, only from above."""
    truth, found = (
        list(Detections(0, "", classes, b, True)) for b in (boxes[0], confident(boxes[1]))
    )
    rgb = picture(frame, found, truth, radius) if frame else from_above(found, truth, radius)
    jpeg = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
    missed, false = counts.tolist()
    return Picture(
        stamp_ns=stamp_ns, missed=missed, false=false, jpeg_base64=b64encode(jpeg).decode()
    )
