"""Lens distortion, and where it has put each pixel of the pinhole picture."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import cv2
import numpy as np

from bev_perception.arrays import Array


@dataclass(frozen=True)
class Lens:
    """The distortion of a camera's images, in one of OpenCV's models.

    The pinhole picture, which undistortion gives, has the size and the intrinsics of the
    distorted one.
    """

    size: tuple[int, int]
    """The width and the height of the images, in pixels."""
    intrinsics: tuple[float, ...]
    """The nine elements of the camera matrix, row by row."""
    coefficients: tuple[float, ...]
    """The distortion coefficients in OpenCV's order, which is also that of ROS."""
    equidistant: bool = False
    """Whether the coefficients are those of the fisheye model."""

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle only the fields, without the maps."""
        return _shared_lens, (self.size, self.intrinsics, self.coefficients, self.equidistant)

    @cached_property
    def maps(self) -> tuple[Array, Array]:
        """The place in the distorted picture of each pixel of the pinhole one, for `cv2.remap`.

        The first map has whole pixels [row, column, xy], and the second their 5-bit fractions as
        32 * y + x.
        """
        model, matrix, coefficients = self._for_opencv()
        return model.initUndistortRectifyMap(
            matrix, coefficients, np.eye(3), matrix, self.size, cv2.CV_16SC2
        )

    def undistorted(self, pixels: Array) -> Array:
        """Return the pinhole picture of an image. What the camera did not see is black."""
        return np.atleast_3d(cv2.remap(pixels, *self.maps, cv2.INTER_LINEAR))

    def pinhole_pixels(self, pixels: Array) -> Array:
        """Return where the pinhole picture has these places [..., xy] of the distorted one."""
        model, matrix, coefficients = self._for_opencv()
        distorted = pixels.reshape(-1, 1, 2).astype(float)
        undistorted = model.undistortPoints(distorted, matrix, coefficients, R=np.eye(3), P=matrix)
        return undistorted.reshape(pixels.shape)

    def _for_opencv(self) -> tuple[Any, Array, Array]:
        """Return the OpenCV module of this model, the camera matrix and the coefficients."""
        model = cv2.fisheye if self.equidistant else cv2
        return model, np.reshape(self.intrinsics, (3, 3)), np.array(self.coefficients)


@lru_cache(maxsize=32)
def _shared_lens(*fields: Any) -> Lens:
    """Unpickle a lens. Frames from another process share it, so that its maps are made once."""
    return Lens(*fields)
