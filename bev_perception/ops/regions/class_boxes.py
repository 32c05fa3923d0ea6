"""Decodes the predictions of Faster R-CNN's box head."""

import numpy as np
from scipy.special import softmax

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, INT, REAL, operator
from bev_perception.compute.program import Buffer, Program
from bev_perception.ops.regions.shifted_boxes import shifted_boxes

_DELTA_SCALES = np.array([0.1, 0.1, 0.2, 0.2], np.float32)
"""The factors of the predicted deltas of x, y, width and height."""
_THREADS_PER_REGION = 32


def class_boxes_numpy(
    rows: Array, regions: Array, predictions: Array, classes: int, image_size: tuple[int, int]
) -> tuple[Array, Array]:
    """Return the boxes [class * region, 4] and the scores [class * region] of one image."""
    with_background = classes + 1
    predicted = predictions[rows.clip(0), 0, 0, : 5 * with_background]
    logits = predicted[:, :with_background]
    all_deltas = predicted[:, with_background:].reshape(-1, with_background, 4)

    deltas_by_class = all_deltas[:, 1:].swapaxes(0, 1) * _DELTA_SCALES
    boxes = shifted_boxes(regions[:, 1:5], deltas_by_class, image_size)
    probabilities_by_class = softmax(logits, axis=1).T[1:]
    scores = np.where(rows < 0, -1, probabilities_by_class)
    return boxes.reshape(-1, 4), scores.ravel()


@operator(takes=[REAL, INT, FLOAT], gives=[FLOAT, FLOAT])
def class_boxes(
    program: Program,
    predictions: Buffer,
    rows: Buffer,
    regions: Buffer,
    classes: int,
    image_size: tuple[int, int],
) -> tuple[Buffer, Buffer]:
    """Give each region a box and a probability for each class but the background.

    Args:
        predictions: [row, 1, 1, channel], a logit for each class and then four deltas for each.
            The background is class 0.
        rows: [batch, region], each region's row of `predictions`, or -1 if it has none.
        regions: [batch, region, 7], as `box_nms` gives them.
        classes: The number of classes without the background.
        image_size: The width and the height to which boxes are clipped.

    Returns:
        boxes: [batch, class * region, 4].
        scores: [batch, class * region], or -1 for a region without a row.
    """
    batch, region_count = rows.shape
    boxes = program.zeros((batch, classes * region_count, 4), np.float32)
    scores = program.zeros((batch, classes * region_count), np.float32)
    if not program.gpu:
        settings = predictions, classes, image_size
        program.add_each(class_boxes_numpy, [rows, regions], *settings, out=(boxes, scores))
        return boxes, scores

    kernels = program.kernels("class_boxes")
    channels = predictions.shape[3]
    width, height = map(float, image_size)
    threads = _THREADS_PER_REGION * region_count
    inputs = predictions, channels, classes, rows, regions, region_count, width, height
    program.add(kernels.over("class_boxes", threads, batch, *inputs, boxes, scores))
    return boxes, scores
