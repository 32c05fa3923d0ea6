"""Resizes a feature map to one of SOLOv2's grids, and adds each cell's coordinates."""

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.contract import REAL, operator
from bev_perception.compute.program import Buffer, Program
from bev_perception.ops.images.resampling import band, resized


def coordinate_channels(x: Array, y: Array) -> Array:
    """Return a map [row, column, 8] of each column's x, each row's y and six zeros."""
    xy = np.dstack(np.meshgrid(x, y))
    return np.pad(xy, ((0, 0), (0, 0), (0, 6)))


def _grid_from_map(map_lines: int, step: int, resized_lines: int, side: int) -> Array:
    """Return the matrix [grid line, map line] that thins one axis and then resizes it twice."""
    thinned = np.eye(map_lines, dtype=np.float32)[::step]
    return resized(resized(thinned, resized_lines), side)


def _grid_coordinates(resized_lines: int, side: int) -> Array:
    """Return coordinates that run from -1 to 1 along one axis, once resized to the grid."""
    coordinates = np.linspace(-1, 1, resized_lines, dtype=np.float32)
    return resized(coordinates[:, None], side)


def grid_features_numpy(features: Array, down: Array, across: Array, coordinates: Array) -> Array:
    """Return one map's grid. The matrices `down` and `across` resize its height and its width."""
    grid_rows = np.tensordot(down, features, 1)
    return np.concatenate([across @ grid_rows, coordinates], axis=2)


@operator(takes=[REAL], gives=[REAL])
def grid_features(
    program: Program, features: Buffer, step: int, size: tuple[int, int], side: int
) -> Buffer:
    """Thin a map to every `step`th line, resize it to `size`, add coordinates, and resize it again.

    Args:
        features: [batch, row, column, channel], with a multiple of 8 channels.
        size: The width and the height at which the coordinates are added.

    Returns:
        grid: [batch, side, side, channel + 8], the features followed by x, y and six zeros.
    """
    batch, height, width, channels = features.shape
    resized_width, resized_height = size
    across = _grid_from_map(width, step, resized_width, side)
    down = _grid_from_map(height, step, resized_height, side)
    x = _grid_coordinates(resized_width, side)
    y = _grid_coordinates(resized_height, side)
    coordinates = coordinate_channels(x, y)
    grid = program.zeros((batch, side, side, channels + 8), program.feature_dtype)
    if not program.gpu:
        program.add_each(grid_features_numpy, [features], down, across, coordinates, out=grid)
        return grid

    down_band = program.constant(band(down))
    across_band = program.constant(band(across))
    xy = program.constant(coordinates[..., :2])
    # A band's first column is a source line, and the others are the taps.
    down_taps = down_band.shape[1] - 1
    across_taps = across_band.shape[1] - 1

    kernels = program.kernels("grid_features")
    assert channels % 8 == 0, "the kernel moves eight channels at once"
    octets = channels // 8
    threads = side * side * (octets + 1)
    inputs = features, width, height, octets, down_band, down_taps, across_band, across_taps, xy
    program.add(kernels.over("grid_features", threads, batch, *inputs, side, grid))
    return grid
