"""Faster R-CNN's box regression, for the NumPy forms."""

import numpy as np

from bev_perception.arrays import Array

_MOST_GROWTH = np.float32(np.log(1000 / 16))


def shifted_boxes(boxes: Array, deltas: Array, image_size: tuple[int, int]) -> Array:
    """Each [..., 4]. Deltas move by shares of a side and grow by logarithms. It is clipped."""
    size = boxes[..., 2:] - boxes[..., :2]
    centre = deltas[..., :2] * size + (boxes[..., :2] + size / 2)
    half = size / 2 * np.exp(np.minimum(deltas[..., 2:], _MOST_GROWTH))
    return np.concatenate([centre - half, centre + half], -1).clip(
        0, np.tile(image_size, 2).astype("f4")
    )
