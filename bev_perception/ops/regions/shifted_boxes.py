"""Faster R-CNN's box regression, for the NumPy forms."""

import numpy as np

from bev_perception.arrays import Array

_MOST_GROWTH = np.float32(np.log(1000 / 16))
"""The logarithm of the largest factor by which a side may grow."""


def shifted_boxes(boxes: Array, deltas: Array, image_size: tuple[int, int]) -> Array:
    """Return the boxes [..., 4] moved and resized by their deltas [..., 4], clipped to the image.

    The first two deltas move a box by shares of its sides. The last two are the logarithms of the
    factors by which its sides grow.
    """
    sides = boxes[..., 2:] - boxes[..., :2]
    centres = boxes[..., :2] + sides / 2
    new_centres = deltas[..., :2] * sides + centres
    growth = np.exp(np.minimum(deltas[..., 2:], _MOST_GROWTH))
    half_sides = sides / 2 * growth

    shifted = np.concatenate([new_centres - half_sides, new_centres + half_sides], axis=-1)
    limits = np.tile(image_size, 2).astype(np.float32)
    return shifted.clip(0, limits)
