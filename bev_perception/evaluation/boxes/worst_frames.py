"""Finds and draws the frames with the most misses and false boxes."""

from base64 import b64encode
from collections.abc import Sequence

import cv2
import numpy as np

from bev_perception.arrays import Array
from bev_perception.evaluation.boxes.matching import matches, ranked
from bev_perception.evaluation.boxes.metrics import ERROR_DISTANCE
from bev_perception.evaluation.boxes.tally import Picture
from bev_perception.results.boxes.detections import Box, Detections
from bev_perception.results.boxes.picture import from_above, picture
from bev_perception.sensors.frame import Frame

WORST_FRAMES = 4
"""The number of frames that are drawn for each input."""
_CONFIDENT_SCORE = 0.3
"""The score above which the node publishes a box by default."""
_JPEG_QUALITY = 85


def confident_matches(truth: Array, detections: Array) -> tuple[Array, Array]:
    """Return the confident detections, and the index of the true box that each takes, or -1."""
    confident = _confident(detections)
    [partners] = matches(truth, confident, [ERROR_DISTANCE])
    return confident, partners


def mistakes(truth: Array, detections: Array, frames: range) -> Array:
    """Return [frame, 2]: the counts of missed true boxes, and of false confident detections."""
    confident, partners = confident_matches(truth, detections)
    frames_of_missed = np.delete(truth["frame"], partners[partners >= 0])
    frames_of_false = confident["frame"][partners < 0]
    missed = np.bincount(frames_of_missed - frames.start, minlength=len(frames))
    false = np.bincount(frames_of_false - frames.start, minlength=len(frames))
    return np.column_stack([missed, false])


def draw_mistakes(
    stamp_ns: int,
    counts: Array,
    boxes: tuple[Array, Array],
    classes: Sequence[str],
    radius: float,
    frame: Frame | None = None,
) -> Picture:
    """Draw one frame's true boxes and confident detections. Without `frame`, no camera is shown.

    `counts` is the frame's row of `mistakes`, and `boxes` holds its truth and its detections.
    """
    truth, detections = boxes
    true_boxes = _as_boxes(truth, classes)
    detected_boxes = _as_boxes(_confident(detections), classes)
    if frame:
        rgb = picture(frame, detected_boxes, true_boxes, radius)
    else:
        rgb = from_above(detected_boxes, true_boxes, radius)
    _, jpeg = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
    jpeg_base64 = b64encode(jpeg.tobytes()).decode()
    missed, false = counts.tolist()
    return Picture(stamp_ns=stamp_ns, missed=missed, false=false, jpeg_base64=jpeg_base64)


def _confident(detections: Array) -> Array:
    """Return the detections that the node would publish by default, by falling score."""
    return ranked(detections[detections["score"] > _CONFIDENT_SCORE])


def _as_boxes(records: Array, classes: Sequence[str]) -> list[Box]:
    return list(
        Detections(stamp_ns=0, frame_id="", classes=classes, array=records, velocity_known=True)
    )
