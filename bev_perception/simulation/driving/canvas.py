"""The level pinhole picture that the renderer paints on."""

from typing import NamedTuple

import numpy as np

from bev_perception.arrays import Array


class Canvas(NamedTuple):
    """The size and the intrinsics of a level pinhole picture, in a form that can be hashed."""

    size: tuple[int, int]
    """The width and the height, in pixels."""
    focal: tuple[float, float]
    principal_point: tuple[float, float]

    @classmethod
    def of(cls, size: tuple[int, int], intrinsics: Array) -> "Canvas":
        """Return the canvas of a pinhole camera with this 3 x 3 camera matrix."""
        (fx, _, cx), (_, fy, cy), _ = intrinsics.tolist()
        return cls(size, (fx, fy), (cx, cy))

    @property
    def intrinsics(self) -> Array:
        """The 3 x 3 camera matrix."""
        fx, fy = self.focal
        cx, cy = self.principal_point
        return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
