"""Chains of bilinear resizes along one axis, as one matrix with a narrow band.

A *line* is a row or a column, whichever that axis counts.
"""

import numpy as np

from bev_perception.arrays import Array


def bilinear_lines(old: int, new: int) -> tuple[Array, Array, Array]:
    """Return the two source lines of each new line, and the second one's share of the weight.

    This is PyTorch's resize from `old` to `new` lines, without aligned corners.
    """
    scale = float(np.float32(old) / np.float32(new))
    place = (scale * (np.arange(new) + 0.5) - 0.5).astype(np.float32)
    share, whole_part = np.modf(np.maximum(place, 0))
    first = whole_part.astype(int)
    second = np.minimum(first + 1, old - 1)
    return first, second, share


def resized(matrix: Array, new: int) -> Array:
    """Return the matrix that applies `matrix`, [line, source line], and resizes to `new` lines."""
    first, second, share = bilinear_lines(len(matrix), new)
    return matrix[first] * (1 - share[:, None]) + matrix[second] * share[:, None]


def band(matrix: Array, least: int = 1) -> Array:
    """Return the band of a matrix that is not zero, as [line, 1 + tap] with at least `least` taps.

    Each line holds its first source line, and then the weights from there on. Taps may pass the
    last source line, and are zero there.
    """
    used = matrix != 0
    source_lines = used.shape[1]
    first = used.argmax(axis=1)
    end = source_lines - used[:, ::-1].argmax(axis=1)
    taps = max(int((end - first).max()), least)

    padded = np.pad(matrix, ((0, 0), (0, taps)))
    tapped_lines = first[:, None] + np.arange(taps)
    weights = np.take_along_axis(padded, tapped_lines, axis=1)
    return np.column_stack([first, weights]).astype(np.float32)
