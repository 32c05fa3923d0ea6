"""The operator that lifts image features along their rays, and sums them in the BEV grid."""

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
    """Return the flat cell of every [camera, row, column, bin], or -1 outside the grid."""
    cells_x, cells_y = cells
    row, column, _ = np.indices((rows, columns, 1), np.float32)
    # With the shape [3, 4, camera, 1, 1, 1], it broadcasts over rows, columns and bins.
    matrix = np.moveaxis(cell_from_frustum, 0, -1)[..., None, None, None]
    ray = matrix[:, 0] * column + matrix[:, 1] * row + matrix[:, 2]
    x, y, z = ray * depths + matrix[:, 3]
    # Training truncates toward zero, so index 0 reaches down to -1.
    inside = (x > -1) & (x < cells_x) & (y > -1) & (y < cells_y) & (z > -1) & (z < 1)
    flat_cell = np.trunc(y) * cells_x + np.trunc(x)
    return np.where(inside, flat_cell, -1).astype(np.int32)


def lift_pool_numpy(
    depth_logits: Array,
    context: Array,
    cell_from_frustum: Array,
    depths: Array,
    cells: tuple[int, int],
) -> Array:
    """Compute `lift_pool` on the CPU, as one product with a sparse matrix."""
    cells_x, cells_y = cells
    _, rows, columns, channels = context.shape
    pixel_features = context.reshape(-1, channels)

    # A point is one pixel at the depth of one bin.
    cell_of_point = frustum_cells(cell_from_frustum, rows, columns, depths, cells).ravel()
    points_inside = np.flatnonzero(cell_of_point >= 0)
    weights = softmax(depth_logits, axis=-1).ravel()[points_inside]
    target_cells = cell_of_point[points_inside]
    source_pixels = points_inside // len(depths)

    shape = cells_x * cells_y, len(pixel_features)
    cell_from_pixel = coo_matrix((weights, (target_cells, source_pixels)), shape=shape)
    return (cell_from_pixel @ pixel_features).reshape(1, cells_y, cells_x, channels)


@operator(takes=[REAL, REAL, FLOAT], gives=[REAL])
def lift_pool(
    program: Program,
    depth_logits: Buffer,
    context: Buffer,
    cell_from_frustum: Buffer,
    depths: Array,
    cells: tuple[int, int],
) -> Buffer:
    """Spread each pixel's features along its ray, by the softmax of depth, and sum them by cell.

    depth_logits: [camera, row, column, bin].
    context: [camera, row, column, channel], the features.
    cell_from_frustum: [camera, 3, 4], taking (column * d, row * d, d, 1) at depth d to fractional
    cell indices x, y, z.
    depths: [bin], the depth of each bin.
    cells: the size of the grid along x and y.
    Output: [1, y, x, channel].
    """
    cells_x, cells_y = cells
    cameras, rows, columns, channels = context.shape
    pooled = program.zeros((1, cells_y, cells_x, channels), program.feature_dtype)
    depths_buffer = program.constant(depths.astype(np.float32))
    inputs = depth_logits, context, cell_from_frustum, depths_buffer
    if not program.gpu:
        program.add_numpy(lift_pool_numpy, *inputs, cells, out=pooled)
        return pooled

    kernels = program.kernels(
        "lift_pool", BINS=len(depths), CHANNELS=channels, ROWS=_ROWS_PER_BLOCK
    )
    sums = program.zeros(pooled.shape, np.int64)
    if cameras:
        blocks = columns, ceil(rows / _ROWS_PER_BLOCK), cameras
        program.add(kernels.step("splat", blocks, _THREADS, *inputs, rows, cells_x, cells_y, sums))
    count = prod(pooled.shape)
    program.add(kernels.step("collect", ceil(count / _THREADS), _THREADS, sums, count, pooled))
    return pooled
