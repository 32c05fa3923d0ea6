"""From points in a camera's optical frame to what OpenCV draws."""

import numpy as np

from bev_perception.arrays import Array

NEAR = 0.3
SUBPIXEL_BITS = 4


def pixels(points: Array, intrinsics: Array) -> Array:
    """In fixed point, for OpenCV's `shift`."""
    projected = points @ intrinsics[:2].T / points[..., 2:]
    return np.rint(projected * (1 << SUBPIXEL_BITS)).astype(np.int32)


def clipped(polygon: Array) -> Array:
    """The part of a convex polygon that lies in front of the camera. It may be empty."""
    if (polygon[:, 2] > NEAR).all():
        return polygon
    kept = []
    for start, end in zip(polygon, np.roll(polygon, -1, axis=0), strict=True):
        if start[2] > NEAR:
            kept.append(start)
        if (start[2] > NEAR) != (end[2] > NEAR):
            kept.append(start + (end - start) * (NEAR - start[2]) / (end[2] - start[2]))
    return np.array(kept).reshape(-1, 3)
