"""The operator that reads boxes out of CenterPoint's head maps."""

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
"""The record of one 3D box, laid out as `Box` in box.cuh."""

_THREADS = 64

# These are the channels of the regression map.
_OFFSET = slice(0, 2)
_Z = 2
_LOG_SIZE = slice(3, 6)
_YAW_SINE = 6
_YAW_COSINE = 7
_VELOCITY = slice(8, None)


def decode_numpy(
    heatmap: Array, regression: Array, indices: Array, origin: Array, cell: float, limits: Array
) -> Array:
    """Compute `decode` on the CPU."""
    _, y, x, label = np.unravel_index(np.maximum(indices, 0), heatmap.shape)
    regressed = regression[0, y, x]
    place_in_cells = np.stack([x, y], axis=1) + regressed[:, _OFFSET]

    boxes = np.zeros(len(indices), BOX)
    boxes["center"][:, :2] = place_in_cells * cell + origin
    boxes["center"][:, 2] = regressed[:, _Z]
    with np.errstate(over="ignore"):
        boxes["size"] = np.exp(regressed[:, _LOG_SIZE])
    boxes["yaw"] = np.arctan2(regressed[:, _YAW_SINE], regressed[:, _YAW_COSINE])
    boxes["velocity"] = regressed[:, _VELOCITY]
    boxes["score"] = expit(heatmap[0, y, x, label])

    lowest, highest = limits
    within_limits = (boxes["center"] >= lowest) & (boxes["center"] <= highest)
    finite = np.isfinite(regressed).all(axis=1) & np.isfinite(boxes["size"]).all(axis=1)
    valid = (indices >= 0) & within_limits.all(axis=1) & finite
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
    """Read one box out of the head maps for each index.

    heatmap: [1, y, x, class] logits.
    regression: [1, y, x, 10], holding the offset in the cell (2), z, the log size (3), the sine
    and cosine of yaw, and the velocity (2).
    indices: [k], into the flattened heatmap.
    origin: the corner of cell 0, 0.
    cell: the length of a cell's side.
    limits: [2, 3], the lowest and the highest centre.
    Output: [k] of BOX. An index of -1, or a box that is beyond the limits or not finite, gives
    zeros with the label -1.
    """
    boxes = program.zeros(indices.shape, BOX)
    origin_buffer = program.constant(origin.astype(np.float32))
    limits_buffer = program.constant(limits.astype(np.float32))
    inputs = heatmap, regression, indices, origin_buffer, float(cell), limits_buffer
    if not program.gpu:
        program.add_numpy(decode_numpy, *inputs, out=boxes)
        return boxes

    count = indices.shape[0]
    _, _, width, classes = heatmap.shape
    kernels = program.kernels("decode")
    blocks = ceil(count / _THREADS)
    program.add(kernels.step("decode", blocks, _THREADS, *inputs, count, width, classes, boxes))
    return boxes
