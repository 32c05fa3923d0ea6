"""Turns the depth that one camera has measured into the depth that another camera would see.

Each point is drawn on a canvas: the picture of a pinhole camera in the colour camera's place, with
pixels as wide as the depth's. The colour's pixels then look their depths up on it.
"""

from dataclasses import dataclass
from functools import lru_cache
from math import ceil
from typing import NamedTuple

import cv2
import numpy as np

from bev_perception.arrays import Array, Transform
from bev_perception.sensors.cameras.camera import Camera
from bev_perception.sensors.cameras.lens import Lens

_LONGEST_SIDE = 1280
"""The most pixels along a side of registered depth, which is more than a network takes."""
_WIDEST_RAY = 2.0
"""The tangent of 63°. The canvas ends there, since a fisheye's view would make it endless."""
_SAME_SURFACE = 1.03
"""The ratio between two neighbouring depths up to which neither hides the other."""
_CRACK = np.ones((3, 3), np.uint8)
"""The smallest gap in a surface that is taken to be real."""


class View(NamedTuple):
    """The rays of a camera's pixels, in a form by which tables can be cached."""

    size: tuple[int, int]
    focal: tuple[float, ...]
    centre: tuple[float, ...]
    lens: Lens | None

    @classmethod
    def of(cls, camera: Camera) -> "View":
        focal = tuple(camera.intrinsics.diagonal()[:2].tolist())
        centre = tuple(camera.intrinsics[:2, 2].tolist())
        return cls(camera.size, focal, centre, camera.lens)

    def rays(self, size: tuple[int, int]) -> Array:
        """Return x / z and y / z as [row, column, xy], for the view at some resolution."""
        sides = zip(size, self.size, strict=True)
        positions = [(np.arange(side) + 0.5) * (own / side) - 0.5 for side, own in sides]
        pixels = np.dstack(np.meshgrid(*positions))
        if self.lens:
            pixels = self.lens.pinhole_pixels(pixels)
        return (pixels - self.centre) / self.focal


class _Canvas(NamedTuple):
    """A pinhole picture that covers the colour camera's view."""

    size: tuple[int, int]
    intrinsics: Array
    places: Array
    """The canvas's pixel [row, column, xy] under each pixel of the registered depth."""


@dataclass(frozen=True)
class Registration:
    """The views of a depth camera and a colour camera, and the pose between them."""

    depth: View
    colour: View
    colour_from_depth: Transform

    @property
    def size(self) -> tuple[int, int]:
        """The width and the height of the registered depth."""
        return _registered_size(self.colour)

    def registered(self, metres: Array) -> Array:
        """Return the depths of the colour image's pixels, with zero for those that are unknown.

        Of several points on one ray, only the nearest is kept, since it hides the others.
        """
        canvas = _canvas(self.colour, self.depth.focal)
        nearness = _without_cracks(self._drawn(metres, canvas))
        depths = np.divide(1, nearness, out=np.zeros_like(nearness), where=nearness > 0)
        return cv2.remap(depths, canvas.places, np.empty(0), cv2.INTER_NEAREST)

    def _drawn(self, metres: Array, canvas: _Canvas) -> Array:
        """Return the inverse depth of the nearest point in each pixel of the canvas, or zero."""
        projection = (canvas.intrinsics @ self.colour_from_depth[:3]).astype(np.float32)
        ray_x, ray_y = _depth_rays(self.depth)
        width, height = canvas.size
        with np.errstate(all="ignore"):  # Unknown depths may be NaN or infinite.
            x, y, z = ((a * ray_x + b * ray_y + c) * metres + d for a, b, c, d in projection)
            columns = np.rint(x / z)
            rows = np.rint(y / z)
        is_ahead = (metres > 0) & (z > 0)
        is_seen = is_ahead & (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)

        indices = rows[is_seen].astype(np.intp) * width + columns[is_seen].astype(np.intp)
        nearness = np.zeros(height * width, np.float32)
        np.maximum.at(nearness, indices, 1 / z[is_seen])
        return nearness.reshape(height, width)


def _without_cracks(nearness: Array) -> Array:
    """Close the gaps between a surface's points, through which what it hides would show."""
    closed = cv2.morphologyEx(nearness, cv2.MORPH_CLOSE, _CRACK)
    return np.where(closed > _SAME_SURFACE * nearness, closed, nearness)


def _registered_size(colour: View) -> tuple[int, int]:
    width, height = colour.size
    step = ceil(max(width, height) / _LONGEST_SIDE)
    return ceil(width / step), ceil(height / step)


@lru_cache(maxsize=2)
def _depth_rays(depth: View) -> Array:
    """Return the rays of the depth's pixels as [xy, row, column]."""
    return np.ascontiguousarray(depth.rays(depth.size).transpose(2, 0, 1), np.float32)


@lru_cache(maxsize=2)
def _canvas(colour: View, depth_focal: tuple[float, ...]) -> _Canvas:
    rays = np.nan_to_num(colour.rays(_registered_size(colour)), nan=2 * _WIDEST_RAY)
    first_ray = rays.min(axis=(0, 1)).clip(-_WIDEST_RAY, _WIDEST_RAY)
    last_ray = rays.max(axis=(0, 1)).clip(-_WIDEST_RAY, _WIDEST_RAY)

    # A canvas that is finer than the depth would have gaps between the points.
    focal = np.minimum(depth_focal, colour.focal)
    centre = -first_ray * focal
    intrinsics = np.diag([*focal, 1])
    intrinsics[:2, 2] = centre
    width, height = np.rint(last_ray * focal + centre).astype(int) + 1
    places = np.rint(rays * focal + centre).clip(-1, max(width, height))
    return _Canvas((int(width), int(height)), intrinsics, places.astype(np.int16))
