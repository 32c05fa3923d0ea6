"""The part of a resized image that a network sees, and Pillow's filter for making it."""

from dataclasses import dataclass

import numpy as np

from bev_perception.arrays import Array

_PRECISION_BITS = 22


@dataclass(frozen=True)
class Crop:
    """What lies outside the resized image is black."""

    source_size: tuple[int, int]
    size: tuple[int, int]
    scale: tuple[float, float]
    resized_size: tuple[int, int]
    left: int
    top: int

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
        return _taps(self.source_size[0], self.resized_size[0], np.arange(self.size[0]) + self.left)

    def row_taps(self) -> Array:
        return _taps(self.source_size[1], self.resized_size[1], np.arange(self.size[1]) + self.top)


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
