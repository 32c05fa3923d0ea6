"""A level pinhole view, sampled from the image of a camera with any lens, tilt and height.

A pixel's ray is levelled, its slope is changed for the camera's height, and it is turned into the
camera and through its lens. What the camera does not see, or its mask hides, gets the mean colour.
"""

from typing import NamedTuple

import cv2
import numpy as np

from bev_perception.arrays import Array
from bev_perception.sensors.cameras.projection import Projection, linear, projected
from bev_perception.sensors.image import RawImage


class Stretch(NamedTuple):
    """Moves the ground to the rows in which a camera at another height would see it."""

    knee: float
    """The slope of the farthest ground that is moved exactly. All above it moves along as one."""
    height_ratio: float
    """The camera's true height over the height that the view seems to have."""
    depth_scale: float
    """A true distance over the distance that the view seems to show."""

    def true_slope(self, slope: Array) -> Array:
        """Slopes are metres down for each metre ahead."""
        return (slope + (self.height_ratio - 1) * np.maximum(slope, self.knee)) / self.depth_scale


class Reprojection(NamedTuple):
    source: Projection
    size: tuple[int, int]
    level_from_pixel: Array
    """From (column, row, 1) to a ray of the level camera that has the view's heading, 3x3."""
    stretch: Stretch
    camera_from_level: Array
    samples: tuple[int, int]
    """How many are averaged for one pixel, across and down."""
    rows: tuple[int, int]
    """The first row of the image that it can need, and the row past the last."""
    mask: Array | None = None

    def reads_as(self, other: "Reprojection") -> bool:
        """Tell whether one upload of an image serves both."""
        return self.rows == other.rows and self.mask is other.mask

    def sources(self, column: Array, row: Array) -> tuple[Array, Array, Array]:
        """Return the image's column and row for each pixel of the view, and whether it is seen."""
        across, slope = projected(self.level_from_pixel, column, row)
        slope = self.stretch.true_slope(slope)
        return self.source.pixels(*(linear(line, across, slope) for line in self.camera_from_level))

    def sample_sources(self) -> tuple[Array, Array, Array]:
        """Return `sources` for every sample of every pixel, as whole arrays of 32 bits."""
        column, row = (
            (np.arange(side * count, dtype=np.float32) + 0.5) / count - 0.5
            for side, count in zip(self.size, self.samples, strict=True)
        )
        x, y, seen = np.broadcast_arrays(*self.sources(column[None], row[:, None]))
        return np.ascontiguousarray(x), np.ascontiguousarray(y), seen


def reprojected_bgr(image: RawImage, view: Reprojection, mean: tuple[float, float, float]) -> Array:
    """The image must be as the camera stored it, with its distortion."""
    x, y, seen = view.sample_sources()
    if view.mask is not None:
        seen = seen & (cv2.remap(view.mask, x, y, cv2.INTER_NEAREST) > 0)
    sampled = cv2.remap(image.pixels, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    bgr = cv2.merge([cv2.extractChannel(sampled, each) for each in image.rgb_channels[::-1]])
    if not seen.all():
        bgr[~seen] = np.rint(mean)
    return cv2.resize(bgr, view.size, interpolation=cv2.INTER_AREA)
