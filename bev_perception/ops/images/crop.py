"""The part of a resized image that a network sees, and the filters for making it."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from bev_perception.arrays import Array
from bev_perception.ops.images.resampling import bilinear_lines

_PRECISION_BITS = 22


class Filter(IntEnum):
    """As FILTER in preprocess.cu."""

    PILLOW = 0
    """Bicubic and antialiased, in 8 bits."""
    OPENCV = 1
    """Bilinear, in 8 bits."""
    FLOAT = 2
    """Bilinear, and not rounded."""


@dataclass(frozen=True)
class Crop:
    """What lies outside the resized image is black, or with a bilinear filter, the mean."""

    source_size: tuple[int, int]
    size: tuple[int, int]
    scale: tuple[float, float]
    resized_size: tuple[int, int]
    left: int
    top: int
    filter: Filter = Filter.PILLOW

    @classmethod
    def bottom(cls, source_size: tuple[int, int], size: tuple[int, int]) -> "Crop":
        """BEVDet's own: scale to the width, and keep the bottom rows."""
        scale = size[0] / source_size[0]
        # Training truncates, so some widths come out a column short.
        width, height = (max(int(side * scale), 1) for side in source_size)
        return cls(source_size, size, (scale, scale), (width, height), 0, height - size[1])

    @classmethod
    def whole(cls, source_size: tuple[int, int], size: tuple[int, int]) -> "Crop":
        """All of the image, as large as fits, in the top left corner."""
        scale = min(size[0] / source_size[0], size[1] / source_size[1])
        width, height = (max(int(side * scale + 0.5), 1) for side in source_size)
        scales = width / source_size[0], height / source_size[1]
        return cls(source_size, size, scales, (width, height), 0, 0)

    @property
    def input_from_image(self) -> Array:
        """The map of pixel coordinates that training assumes."""
        return np.array([[self.scale[0], 0, -self.left], [0, self.scale[1], -self.top], [0, 0, 1]])

    def column_taps(self) -> Array:
        return self._taps(0, self.left)

    def row_taps(self) -> Array:
        return self._taps(1, self.top)

    def _taps(self, axis: int, start: int) -> Array:
        source, resized = self.source_size[axis], self.resized_size[axis]
        positions = np.arange(self.size[axis]) + start
        if self.filter == Filter.PILLOW:
            return _taps(source, resized, positions)
        lines = bilinear_lines if self.filter == Filter.FLOAT else _opencv_lines
        first, last, share = (
            each[positions.clip(0, resized - 1)] for each in lines(source, resized)
        )
        if axis == 0:  # OpenCV weighs one row twice at the edges, but not one column.
            share = share * (first != last)
        weights = np.array([1 - share, share], np.float32) * (
            (positions >= 0) & (positions < resized)
        )
        return np.vstack([first, last + 1, weights.view(np.int32)]).astype(np.int32)


def _opencv_lines(source: int, resized: int) -> tuple[Array, Array, Array]:
    place = ((np.arange(resized) + 0.5) * (1 / (resized / source)) - 0.5).astype(np.float32)
    first = np.floor(place)
    return first.clip(0, source - 1), (first + 1).clip(0, source - 1), place - first


def _taps(source: int, resized: int, positions: Array) -> Array:
    """Pillow's fixed-point, antialiased bicubic filter along one axis.

    Column i holds the first source index, the index past the last, and the weights of positions[i].
    """
    scale = source / resized
    stretch = max(scale, 1.0)
    centre = (np.clip(positions, 0, resized - 1) + 0.5) * scale
    first = np.maximum((centre - 2 * stretch + 0.5).astype(int), 0)
    end = np.minimum((centre + 2 * stretch + 0.5).astype(int), source)
    index = first + np.arange((end - first).max())[:, None]
    x = np.abs((index - centre + 0.5) * (1 / stretch))
    weights = np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, (((x - 5) * x + 8) * x - 4) * -0.5)
    weights *= (x < 2) & (index < end)
    weights = weights / weights.sum(axis=0) * (1 << _PRECISION_BITS)
    weights *= (positions >= 0) & (positions < resized)
    return np.vstack([first, end, np.trunc(weights + np.copysign(0.5, weights))]).astype(np.int32)
