"""Chains of bilinear resizes along one axis, as one matrix with a narrow band."""

import numpy as np

from bev_perception.arrays import Array


def bilinear_lines(old: int, new: int) -> tuple[Array, Array, Array]:
    """PyTorch's, without aligned corners: each output's two lines, and the second's share."""
    scale = np.float32(old) / np.float32(new)
    share, first = np.modf(
        np.maximum((float(scale) * (np.arange(new) + 0.5) - 0.5).astype("f4"), 0)
    )
    return first.astype(int), np.minimum(first.astype(int) + 1, old - 1), share


def resized(matrix: Array, new: int) -> Array:
    """The matrix [line, source line] followed by a resize to `new` lines."""
    first, second, share = bilinear_lines(len(matrix), new)
    return matrix[first] * (1 - share[:, None]) + matrix[second] * share[:, None]


def band(matrix: Array, least: int = 1) -> Array:
    """[line, 1 + tap]: the first source line, and the weights from there. They may pass the end."""
    used = matrix != 0
    first, end = used.argmax(axis=1), used.shape[1] - used[:, ::-1].argmax(axis=1)
    taps = max(int((end - first).max()), least)
    places = first[:, None] + np.arange(taps)
    weights = np.take_along_axis(np.pad(matrix, ((0, 0), (0, taps))), places, axis=1)
    return np.column_stack([first, weights]).astype(np.float32)
