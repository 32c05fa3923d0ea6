"""Projects points in a camera's optical frame to the pixels that OpenCV draws."""

import numpy as np

from bev_perception.arrays import Array

NEAR = 0.3
"""The depth in metres at which `clipped` cuts a polygon."""
SUBPIXEL_BITS = 4
"""The fractional bits of a fixed-point pixel, which OpenCV takes as `shift`."""


def pixels(points: Array, intrinsics: Array) -> Array:
    """Return the pixels [..., xy] of points [..., xyz], in fixed point with `SUBPIXEL_BITS`."""
    projected = points @ intrinsics[:2].T / points[..., 2:]
    return np.rint(projected * (1 << SUBPIXEL_BITS)).astype(np.int32)


def clipped(polygon: Array) -> Array:
    """Return the part of a convex polygon that lies in front of the camera. It may be empty."""
    if (polygon[:, 2] > NEAR).all():
        return polygon
    kept = []
    for start, end in zip(polygon, np.roll(polygon, -1, axis=0), strict=True):
        start_in_front = start[2] > NEAR
        end_in_front = end[2] > NEAR
        if start_in_front:
            kept.append(start)
        if start_in_front != end_in_front:
            crossing = start + (end - start) * (NEAR - start[2]) / (end[2] - start[2])
            kept.append(crossing)
    return np.array(kept).reshape(-1, 3)
