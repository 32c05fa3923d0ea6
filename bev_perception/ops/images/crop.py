"""The part of a resized image that a network sees, and the filters for making it.

A *tap table* describes the resize along one axis to preprocess.cu. It has one column for each
output position, which holds the first source index, the index past the last, and then the weights.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from bev_perception.arrays import Array
from bev_perception.ops.images.resampling import bilinear_lines

_PRECISION_BITS = 22
"""The fractional bits of Pillow's fixed-point weights, which is PRECISION in preprocess.cu."""
_BICUBIC_RADIUS = 2
"""The distance in pixels from which the bicubic filter is zero."""
_X_AXIS = 0
_Y_AXIS = 1


class Filter(IntEnum):
    """A way to resize an image, numbered as `Filter` in preprocess.cu."""

    PILLOW = 0
    """Pillow's antialiased bicubic filter, in 8 bits."""
    OPENCV = 1
    """OpenCV's bilinear filter, in 8 bits."""
    FLOAT = 2
    """A bilinear filter that does not round."""


@dataclass(frozen=True)
class Crop:
    """A resize of an image, and the window of the result that becomes a network's input.

    Where the window lies outside the resized image it is black, or with a bilinear filter, the
    mean colour. Sizes are (width, height).
    """

    source_size: tuple[int, int]
    """The size of the camera's image."""
    size: tuple[int, int]
    """The size of the window."""
    scale: tuple[float, float]
    """The factors along x and y that the geometry assumes, which `resized_size` may round."""
    resized_size: tuple[int, int]
    left: int
    """The window's first column in the resized image."""
    top: int
    """The window's first row in the resized image."""
    filter: Filter = Filter.PILLOW

    @classmethod
    def bottom(cls, source_size: tuple[int, int], size: tuple[int, int]) -> "Crop":
        """Return BEVDet's crop, which scales to the window's width and keeps the bottom rows."""
        scale = size[0] / source_size[0]
        # Training truncates, so some widths come out a column short.
        width, height = (max(int(side * scale), 1) for side in source_size)
        top = height - size[1]
        return cls(source_size, size, (scale, scale), (width, height), left=0, top=top)

    @classmethod
    def whole(cls, source_size: tuple[int, int], size: tuple[int, int]) -> "Crop":
        """Return the crop that puts all of the image, as large as fits, in the top left corner."""
        scale = min(size[0] / source_size[0], size[1] / source_size[1])
        width, height = (max(int(side * scale + 0.5), 1) for side in source_size)
        exact_scales = width / source_size[0], height / source_size[1]
        return cls(source_size, size, exact_scales, (width, height), left=0, top=0)

    @property
    def input_from_image(self) -> Array:
        """The 3x3 map of pixel coordinates that training assumes."""
        scale_x, scale_y = self.scale
        return np.array([[scale_x, 0, -self.left], [0, scale_y, -self.top], [0, 0, 1]])

    def column_taps(self) -> Array:
        """Return the tap table of the window's columns."""
        return self._taps(_X_AXIS, self.left)

    def row_taps(self) -> Array:
        """Return the tap table of the window's rows."""
        return self._taps(_Y_AXIS, self.top)

    def _taps(self, axis: int, start: int) -> Array:
        source_length = self.source_size[axis]
        resized_length = self.resized_size[axis]
        positions = np.arange(self.size[axis]) + start
        if self.filter == Filter.PILLOW:
            return _pillow_taps(source_length, resized_length, positions)

        if self.filter == Filter.FLOAT:
            lines = bilinear_lines(source_length, resized_length)
        else:
            lines = _opencv_lines(source_length, resized_length)
        nearest_inside = positions.clip(0, resized_length - 1)
        first, second, share = (values[nearest_inside] for values in lines)
        if axis == _X_AXIS:  # OpenCV weighs one row twice at the edges, but not one column.
            share = share * (first != second)
        inside = (positions >= 0) & (positions < resized_length)
        weights = np.array([1 - share, share], np.float32) * inside
        # The table holds integers, so the kernel gets the bits of these floats.
        return np.vstack([first, second + 1, weights.view(np.int32)]).astype(np.int32)


def _opencv_lines(source_length: int, resized_length: int) -> tuple[Array, Array, Array]:
    """Return what `bilinear_lines` does, but with OpenCV's rounding."""
    step = 1 / (resized_length / source_length)
    place = ((np.arange(resized_length) + 0.5) * step - 0.5).astype(np.float32)
    first = np.floor(place)
    last_line = source_length - 1
    return first.clip(0, last_line), (first + 1).clip(0, last_line), place - first


def _pillow_taps(source_length: int, resized_length: int, positions: Array) -> Array:
    """Return the tap table of Pillow's filter, for these positions in the resized image."""
    scale = source_length / resized_length
    stretch = max(scale, 1.0)  # Widening the filter when the image shrinks is the antialiasing.
    radius = _BICUBIC_RADIUS * stretch
    centre = (np.clip(positions, 0, resized_length - 1) + 0.5) * scale
    first = np.maximum((centre - radius + 0.5).astype(int), 0)
    end = np.minimum((centre + radius + 0.5).astype(int), source_length)

    most_taps = (end - first).max()
    source_index = first + np.arange(most_taps)[:, None]
    distance = np.abs((source_index - centre + 0.5) * (1 / stretch))
    weights = _bicubic(distance)
    weights *= (distance < _BICUBIC_RADIUS) & (source_index < end)
    weights = weights / weights.sum(axis=0) * (1 << _PRECISION_BITS)
    weights *= (positions >= 0) & (positions < resized_length)

    rounded_weights = np.trunc(weights + np.copysign(0.5, weights))
    return np.vstack([first, end, rounded_weights]).astype(np.int32)


def _bicubic(x: Array) -> Array:
    """Return Pillow's bicubic weight at the distances x. It is valid up to the filter's radius."""
    near = (1.5 * x - 2.5) * x * x + 1
    far = (((x - 5) * x + 8) * x - 4) * -0.5
    return np.where(x < 1, near, far)
