"""Lifts image features along their rays, and sums them in the cells of the BEV grid.

depth_logits: [camera, row, column, bin]. context: [camera, row, column, channel].
cell_from_frustum: [camera, 3, 4], taking (column * d, row * d, d, 1) at depth d to fractional cell
indices x, y, z. Output: [1, y, x, channel].
"""

from math import ceil, prod

import numpy as np
from scipy.sparse import coo_matrix
from scipy.special import softmax

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, REAL, operator
from bev_perception.compute.program import Buffer, Program

_ROWS_PER_BLOCK = 16
_THREADS = 512


def frustum_cells(
    cell_from_frustum: Array, rows: int, columns: int, depths: Array, cells: tuple[int, int]
) -> Array:
    """The flat cell of every [camera, row, column, bin], or -1 outside the grid."""
    row, column = np.indices((rows, columns, 1), np.float32)[:2]
    m = np.moveaxis(cell_from_frustum, 0, -1)[..., None, None, None]
    x, y, z = (m[:, 0] * column + m[:, 1] * row + m[:, 2]) * depths + m[:, 3]
    # Training truncates toward zero, so index 0 reaches down to -1.
    inside = (x > -1) & (x < cells[0]) & (y > -1) & (y < cells[1]) & (z > -1) & (z < 1)
    return np.where(inside, np.trunc(y) * cells[0] + np.trunc(x), -1).astype(np.int32)


def lift_pool_numpy(
    depth_logits: Array,
    context: Array,
    cell_from_frustum: Array,
    depths: Array,
    cells: tuple[int, int],
) -> Array:
    _, rows, columns, channels = context.shape
    cell = frustum_cells(cell_from_frustum, rows, columns, depths, cells).ravel()
    points = np.flatnonzero(cell >= 0)
    weights = softmax(depth_logits, axis=-1).ravel()[points]
    features = context.reshape(-1, channels)
    splat = coo_matrix(
        (weights, (cell[points], points // len(depths))), shape=(prod(cells), len(features))
    )
    return (splat @ features).reshape(1, cells[1], cells[0], channels)


@operator(takes=[REAL, REAL, FLOAT], gives=[REAL])
def lift_pool(
    program: Program,
    depth_logits: Buffer,
    context: Buffer,
    cell_from_frustum: Buffer,
    depths: Array,
    cells: tuple[int, int],
) -> Buffer:
    cameras, rows, columns, channels = context.shape
    pooled = program.zeros((1, cells[1], cells[0], channels), program.feature_dtype)
    inputs = depth_logits, context, cell_from_frustum, program.constant(depths.astype(np.float32))
    if not program.gpu:
        program.add_numpy(lift_pool_numpy, *inputs, cells, out=pooled)
        return pooled
    plugin = program.kernels("lift_pool", BINS=len(depths), CHANNELS=channels, ROWS=_ROWS_PER_BLOCK)
    sums, count = program.zeros(pooled.shape, np.int64), prod(pooled.shape)
    if cameras:
        blocks = columns, ceil(rows / _ROWS_PER_BLOCK), cameras
        program.add(plugin.step("splat", blocks, _THREADS, *inputs, rows, *cells, sums))
    program.add(plugin.step("collect", ceil(count / _THREADS), _THREADS, sums, count, pooled))
    return pooled
