"""Lens distortion, and where it has put each pixel of the pinhole picture."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import cv2
import numpy as np

from bev_perception.arrays import Array


@dataclass(frozen=True)
class Lens:
    """The pinhole picture has the size and the intrinsics of the distorted one."""

    size: tuple[int, int]
    intrinsics: tuple[float, ...]
    coefficients: tuple[float, ...]
    """In OpenCV's order, which is also that of ROS."""
    equidistant: bool = False

    def __reduce__(self) -> tuple[object, ...]:
        return _received, (self.size, self.intrinsics, self.coefficients, self.equidistant)

    @cached_property
    def maps(self) -> tuple[Array, Array]:
        """Whole source pixels [row, column, xy], and their 5-bit fractions as 32 * y + x."""
        model, k, d = self._opencv()
        return model.initUndistortRectifyMap(k, d, np.eye(3), k, self.size, cv2.CV_16SC2)

    def undistorted(self, pixels: Array) -> Array:
        """What the camera did not see is black."""
        return np.atleast_3d(cv2.remap(pixels, *self.maps, cv2.INTER_LINEAR))

    def pinhole_pixels(self, pixels: Array) -> Array:
        """Where the pinhole picture has these [..., xy] of the distorted one."""
        model, k, d = self._opencv()
        flat = pixels.reshape(-1, 1, 2).astype(float)
        return model.undistortPoints(flat, k, d, R=np.eye(3), P=k).reshape(pixels.shape)

    def _opencv(self) -> tuple[Any, Array, Array]:
        model = cv2.fisheye if self.equidistant else cv2
        return model, np.reshape(self.intrinsics, (3, 3)), np.array(self.coefficients)


@lru_cache(maxsize=32)
def _received(*fields: Any) -> Lens:
    """Frames from another process share their lenses, so that the maps are made once."""
    return Lens(*fields)
