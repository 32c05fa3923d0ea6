"""A feature map resized to one of SOLOv2's grids, followed by x, y and six zeros.

features: [batch, row, column, channel], with a multiple of 8 channels. Before its coordinates are
added, it is thinned to every `step`th line and resized to `size`.
Output: [batch, side, side, channel + 8].
"""

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.contract import REAL, operator
from bev_perception.compute.program import Buffer, Program
from bev_perception.ops.images.resampling import band, resized


def coordinate_channels(x: Array, y: Array) -> Array:
    return np.pad(np.dstack(np.meshgrid(x, y)), ((0, 0), (0, 0), (0, 6)))


def grid_features_numpy(features: Array, down: Array, across: Array, places: Array) -> Array:
    return np.concatenate([across @ np.tensordot(down, features, 1), places], axis=2)


@operator(takes=[REAL], gives=[REAL])
def grid_features(
    program: Program, features: Buffer, step: int, size: tuple[int, int], side: int
) -> Buffer:
    batch, height, width, channels = features.shape
    across, down = (
        resized(resized(np.eye(old, dtype=np.float32)[::step], new), side)
        for old, new in zip((width, height), size, strict=True)
    )
    x, y = (resized(np.linspace(-1, 1, new, dtype="f4")[:, None], side) for new in size)
    places, grid = (
        coordinate_channels(x, y),
        program.zeros((batch, side, side, channels + 8), program.feature_dtype),
    )
    if not program.gpu:
        program.add_each(grid_features_numpy, [features], down, across, places, out=grid)
        return grid
    rows, columns = (program.constant(band(matrix)) for matrix in (down, across))
    bands = rows, rows.shape[1] - 1, columns, columns.shape[1] - 1
    arguments = features, width, height, channels // 8, *bands, program.constant(places[..., :2])
    threads, plugin = side * side * (channels // 8 + 1), program.kernels("grid_features")
    program.add(plugin.over("grid_features", threads, batch, *arguments, side, grid))
    return grid
