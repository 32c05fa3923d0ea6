"""Each region's box and probability for each class but the background, which is class 0.

predictions: [row, 1, 1, channel]: a logit for each class, then four deltas for each.
rows: [batch, region], each region's row of those, or -1. regions: [batch, region, 7].
Outputs: boxes [batch, class * region, 4], and scores [batch, class * region], or -1 without a row.
"""

import numpy as np
from scipy.special import softmax

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, INT, REAL, operator
from bev_perception.compute.program import Buffer, Program
from bev_perception.ops.regions.shifted_boxes import shifted_boxes

_DELTA_SCALES = np.array([0.1, 0.1, 0.2, 0.2], np.float32)


def class_boxes_numpy(
    rows: Array, regions: Array, predictions: Array, classes: int, image_size: tuple[int, int]
) -> tuple[Array, Array]:
    own = predictions[rows.clip(0), 0, 0, : 5 * (classes + 1)]
    logits, deltas = own[:, : classes + 1], own[:, classes + 5 :].reshape(-1, classes, 4)
    boxes = shifted_boxes(regions[:, 1:5], deltas.swapaxes(0, 1) * _DELTA_SCALES, image_size)
    return boxes.reshape(-1, 4), np.where(rows < 0, -1, softmax(logits, axis=1).T[1:]).ravel()


@operator(takes=[REAL, INT, FLOAT], gives=[FLOAT, FLOAT])
def class_boxes(
    program: Program,
    predictions: Buffer,
    rows: Buffer,
    regions: Buffer,
    classes: int,
    image_size: tuple[int, int],
) -> tuple[Buffer, Buffer]:
    batch, count = rows.shape
    shape = batch, classes * count
    outputs = program.zeros((*shape, 4), np.float32), program.zeros(shape, np.float32)
    if not program.gpu:
        program.add_each(
            class_boxes_numpy, [rows, regions], predictions, classes, image_size, out=outputs
        )
        return outputs
    arguments = predictions, predictions.shape[3], classes, rows, regions, count
    plugin = program.kernels("class_boxes")
    program.add(
        plugin.over("class_boxes", 32 * count, batch, *arguments, *map(float, image_size), *outputs)
    )
    return outputs
