"""A level pinhole view, sampled from the image of a camera with any lens, tilt and height.

A pixel's ray is levelled, its slope is changed for the camera's height, and it is turned into the
camera and through its lens. What the camera does not see, or its mask hides, gets the mean colour.
A *slope* is metres down for each metre ahead.
"""

from typing import NamedTuple

import cv2
import numpy as np

from bev_perception.arrays import Array
from bev_perception.sensors.cameras.projection import Projection, linear, projected
from bev_perception.sensors.image import RawImage


class Stretch(NamedTuple):
    """A change of slopes that puts the ground where a camera at another height would see it."""

    knee: float
    """The slope of the farthest ground that is moved exactly. All above it moves along as one."""
    height_ratio: float
    """The camera's true height over the height that the view seems to have."""
    depth_scale: float
    """A true distance over the distance that the view seems to show."""

    def true_slope(self, slope: Array) -> Array:
        """Return the slope of the real ray that the view shows at this slope."""
        shift = (self.height_ratio - 1) * np.maximum(slope, self.knee)
        return (slope + shift) / self.depth_scale


class Reprojection(NamedTuple):
    """The recipe for one view of a camera's image."""

    source: Projection
    """The camera's own projection."""
    size: tuple[int, int]
    """The width and height of the view."""
    level_from_pixel: Array
    """The 3x3 map from (column, row, 1) to a ray of the level camera with the view's heading."""
    stretch: Stretch
    camera_from_level: Array
    """The 3x3 map from a ray of that level camera to a ray of the real one."""
    samples: tuple[int, int]
    """The number of samples that are averaged for one pixel, across and down."""
    rows: tuple[int, int]
    """The first row of the image that the view can need, and the row past the last."""
    mask: Array | None = None
    """A byte for each pixel of the image, which is zero where that pixel is hidden."""

    def reads_as(self, other: "Reprojection") -> bool:
        """Tell whether one upload of an image serves both views."""
        return self.rows == other.rows and self.mask is other.mask

    def sources(self, column: Array, row: Array) -> tuple[Array, Array, Array]:
        """Return the image's column and row for each pixel of the view, and whether it is seen."""
        across, slope = projected(self.level_from_pixel, column, row)
        true_slope = self.stretch.true_slope(slope)
        x, y, z = (linear(line, across, true_slope) for line in self.camera_from_level)
        return self.source.pixels(x, y, z)

    def sample_sources(self) -> tuple[Array, Array, Array]:
        """Return `sources` for every sample of every pixel, as whole arrays of 32 bits."""
        width, height = self.size
        samples_across, samples_down = self.samples
        columns = _sample_places(width, samples_across)
        rows = _sample_places(height, samples_down)
        x, y, seen = np.broadcast_arrays(*self.sources(columns[None], rows[:, None]))
        return np.ascontiguousarray(x), np.ascontiguousarray(y), seen


def _sample_places(pixels: int, samples_per_pixel: int) -> Array:
    """Return the pixel coordinates of evenly spaced samples along one axis."""
    samples = np.arange(pixels * samples_per_pixel, dtype=np.float32)
    return (samples + 0.5) / samples_per_pixel - 0.5


def reprojected_bgr(image: RawImage, view: Reprojection, mean: tuple[float, float, float]) -> Array:
    """Return a view as BGR bytes. The image must be as the camera stored it, still distorted."""
    x, y, seen = view.sample_sources()
    if view.mask is not None:
        unmasked = cv2.remap(view.mask, x, y, cv2.INTER_NEAREST) > 0
        seen = seen & unmasked
    sampled = cv2.remap(image.pixels, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    bgr_channels = image.rgb_channels[::-1]
    bgr = cv2.merge([cv2.extractChannel(sampled, channel) for channel in bgr_channels])
    if not seen.all():
        bgr[~seen] = np.rint(mean)
    return cv2.resize(bgr, view.size, interpolation=cv2.INTER_AREA)
