"""Reads boxes out of CenterPoint's head maps.

heatmap: [1, y, x, class] logits. regression: [1, y, x, 10], holding the offset in the cell (2), z,
the log size (3), the sine and cosine of yaw, and the velocity (2). indices: [k], into the heatmap.
Output: [k] of BOX. An index of -1, or a box beyond the limits, gives zeros with the label -1.
"""

from math import ceil

import numpy as np
from scipy.special import expit

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, INT, REAL, operator
from bev_perception.compute.program import Buffer, Program

BOX = np.dtype(
    [
        ("center", np.float32, 3),
        ("size", np.float32, 3),
        ("yaw", np.float32),
        ("velocity", np.float32, 2),
        ("score", np.float32),
        ("label", np.int32),
    ]
)
"""`Box` of box.cuh."""


def decode_numpy(
    heatmap: Array, regression: Array, indices: Array, origin: Array, cell: float, limits: Array
) -> Array:
    _, y, x, label = np.unravel_index(np.maximum(indices, 0), heatmap.shape)
    values = regression[0, y, x]
    boxes = np.zeros(len(indices), BOX)
    boxes["center"][:, :2] = (np.stack([x, y], axis=1) + values[:, :2]) * cell + origin
    boxes["center"][:, 2] = values[:, 2]
    with np.errstate(over="ignore"):
        boxes["size"] = np.exp(values[:, 3:6])
    boxes["yaw"] = np.arctan2(values[:, 6], values[:, 7])
    boxes["velocity"] = values[:, 8:]
    boxes["score"] = expit(heatmap[0, y, x, label])
    within = (boxes["center"] >= limits[0]) & (boxes["center"] <= limits[1])
    finite = np.isfinite(values).all(axis=1) & np.isfinite(boxes["size"]).all(axis=1)
    valid = (indices >= 0) & within.all(axis=1) & finite
    boxes[~valid] = 0
    boxes["label"] = np.where(valid, label, -1)
    return boxes


@operator(takes=[REAL, REAL, INT], gives=[FLOAT])
def decode(
    program: Program,
    heatmap: Buffer,
    regression: Buffer,
    indices: Buffer,
    origin: Array,
    cell: float,
    limits: Array,
) -> Buffer:
    """`origin` is the corner of cell 0, 0. `limits` are the lowest and highest centre, [2, 3]."""
    boxes = program.zeros(indices.shape, BOX)
    corner, bounds = (program.constant(array.astype(np.float32)) for array in (origin, limits))
    inputs = heatmap, regression, indices, corner, float(cell), bounds
    if not program.gpu:
        program.add_numpy(decode_numpy, *inputs, out=boxes)
        return boxes
    count, (_, _, width, classes) = indices.shape[0], heatmap.shape
    arguments = *inputs, count, width, classes, boxes
    program.add(program.kernels("decode").step("decode", ceil(count / 64), 64, *arguments))
    return boxes
