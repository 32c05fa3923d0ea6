"""Fits a frame of any size into the network's input, keeping its whole field of view."""

from functools import lru_cache

import numpy as np

from bev_perception.arrays import Array
from bev_perception.ops.images.crop import Crop
from bev_perception.sensors.cameras.lens import Lens

Size = tuple[int, int]


def resampled(values: Array, size: Size) -> Array:
    """The nearest values, since a blend of two depths lies on neither surface."""
    rows, columns = (_selection(values.shape[axis], size[1 - axis]) for axis in (0, 1))
    return values[rows][:, columns]


@lru_cache(maxsize=2)
def from_centre(
    crop: Crop, depth_size: Size, centre: tuple[float, ...], lens: Lens | None
) -> Array:
    """Of each pixel that `resampled` takes from the depth: see ops/back_project.py."""
    sides = zip(depth_size, crop.resized_size, crop.source_size, strict=True)
    lines = [(_sources(own, new) + 0.5) * (colour / own) - 0.5 for own, new, colour in sides]
    pixels = np.dstack(np.meshgrid(*lines))
    pinhole = lens.pinhole_pixels(pixels) if lens else pixels
    return pinhole.astype(np.float32) - np.array(centre, np.float32)


def _selection(old: int, new: int) -> Array | slice:
    """A slice if there is one, since that copies nothing."""
    return _sources(old, new) if old % new else slice(old // new // 2, None, old // new)


def _sources(old: int, new: int) -> Array:
    return ((np.arange(new) + 0.5) * (old / new)).astype(int)
