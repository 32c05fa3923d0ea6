"""Fits a frame of any size into the network's input, keeping its whole field of view."""

from functools import lru_cache

import numpy as np

from bev_perception.arrays import Array
from bev_perception.ops.images.crop import Crop
from bev_perception.sensors.cameras.lens import Lens

Size = tuple[int, int]
"""A width and a height."""


def resampled(values: Array, size: Size) -> Array:
    """Resize by taking the nearest values, since a blend of two depths lies on neither surface."""
    width, height = size
    rows = _selection(values.shape[0], height)
    columns = _selection(values.shape[1], width)
    return values[rows][:, columns]


@lru_cache(maxsize=2)
def from_centre(
    crop: Crop, depth_size: Size, principal_point: tuple[float, ...], lens: Lens | None
) -> Array:
    """Return the table that `back_project` needs for the depths that `resampled` takes.

    It is [row, column, xy]: where a pinhole camera with the colour image's intrinsics would see
    each depth, less the principal point.
    """
    sides = zip(depth_size, crop.resized_size, crop.source_size, strict=True)
    positions = []
    for depth_side, resized_side, colour_side in sides:
        depth_indices = _source_indices(depth_side, resized_side)
        positions.append((depth_indices + 0.5) * (colour_side / depth_side) - 0.5)
    pixels = np.dstack(np.meshgrid(*positions))
    if lens:
        pixels = lens.pinhole_pixels(pixels)
    return pixels.astype(np.float32) - np.array(principal_point, np.float32)


def _selection(old_side: int, new_side: int) -> Array | slice:
    """Return the source indices, as a slice if they are evenly spaced: a slice copies nothing."""
    if old_side % new_side:
        return _source_indices(old_side, new_side)
    step = old_side // new_side
    return slice(step // 2, None, step)


def _source_indices(old_side: int, new_side: int) -> Array:
    """Return the old pixel that lies under the middle of each new one, along one axis."""
    return ((np.arange(new_side) + 0.5) * (old_side / new_side)).astype(int)
