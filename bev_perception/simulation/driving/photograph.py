"""What a camera with any lens and tilt sees, put together from level pinhole pictures."""

from functools import lru_cache
from math import ceil
from typing import NamedTuple

import cv2
import numpy as np

from bev_perception.arrays import Array, Transform
from bev_perception.sensors.cameras.projection import Projection
from bev_perception.sensors.transforms import level_camera, level_pose
from bev_perception.simulation.driving.canvas import Canvas
from bev_perception.simulation.driving.renderer import Renderer, blank_owners

_WIDEST_CANVAS = np.radians(100)
_STEEPEST_SLOPE = 2.0
"""The slope whose colour all steeper rays get, which keeps the canvases small."""
_MARGIN_PIXELS = 4
"""The border of a canvas around the pixels that are taken from it."""


class _Part(NamedTuple):
    """One level picture, and the pixels of the camera that are taken from it."""

    yaw: float
    """The angle by which the picture looks to the left of the camera's heading."""
    canvas: Canvas
    sources: Array
    """The place on the canvas of each of the camera's pixels, as [xy, row, column]."""
    mask: Array
    """Bytes [row, column], which are one for the camera's pixels that this picture fills."""


class Photographer:
    """Takes the images of cameras with any lens and tilt, from a renderer of level pinholes."""

    def __init__(self, renderer: Renderer) -> None:
        self._renderer = renderer
        # A rig's cameras keep their parts for as long as the vehicle's body keeps its tilt.
        self._parts = lru_cache(maxsize=16)(_split_into_parts)

    def take(
        self, seconds: float, projection: Projection, odom_from_camera: Transform
    ) -> tuple[Array, Array]:
        """Return an RGB image, and for each actor the number of pixels that show it."""
        odom_from_level = level_camera(odom_from_camera)
        # Rounding gives one tilt the same matrix at every heading.
        level_from_camera = (odom_from_level[:3, :3].T @ odom_from_camera[:3, :3]).round(7)
        is_level = np.array_equal(level_from_camera, np.eye(3))
        if projection.lens is None and is_level:
            canvas = Canvas.of(projection.size, projection.intrinsics)
            image, owners = self._renderer.render(seconds, canvas, odom_from_camera)
        else:
            parts = self._parts(projection, tuple(level_from_camera.flat))
            image, owners = self._stitch(seconds, projection.size, parts, odom_from_level)
        return image, self._renderer.pixels_of_actors(owners)

    def _stitch(
        self, seconds: float, size: tuple[int, int], parts: list[_Part], odom_from_level: Transform
    ) -> tuple[Array, Array]:
        """Render each part, and return the camera's image and its half-sized map of owners."""
        width, height = size
        image = np.zeros((height, width, 3), np.uint8)
        owners = blank_owners(image)
        for part in parts:
            odom_from_canvas = odom_from_level.copy()
            odom_from_canvas[:3, :3] = level_pose(part.yaw)[:3, :3] @ odom_from_level[:3, :3]
            picture, picture_owners = self._renderer.render(seconds, part.canvas, odom_from_canvas)

            sampled_picture = _sampled(picture, part.sources, cv2.INTER_LINEAR)
            cv2.copyTo(sampled_picture, part.mask, image)
            half_sources = part.sources[:, ::2, ::2] / 2
            sampled_owners = _sampled(picture_owners, half_sources, cv2.INTER_NEAREST)
            np.copyto(owners, sampled_owners, where=part.mask[::2, ::2] > 0)
        return image, owners


def _sampled(picture: Array, sources: Array, interpolation: int) -> Array:
    columns, rows = sources
    return cv2.remap(picture, columns, rows, interpolation, borderMode=cv2.BORDER_REPLICATE)


@lru_cache(maxsize=16)
def _rays(projection: Projection) -> tuple[Array, Array]:
    """Return the ray [xyz, row, column] of each pixel, and whether the lens lights that pixel."""
    width, height = projection.size
    rays = projection.rays(np.arange(width), np.arange(height)[:, None])
    lit = ~np.isnan(rays[..., 0])
    rays[~lit] = 0, 0, 1
    return np.moveaxis(rays, -1, 0).astype(np.float32, order="C"), lit


def _split_into_parts(projection: Projection, level_from_camera: tuple[float, ...]) -> list[_Part]:
    """Divide a camera's view into equal sectors of bearing, each narrow enough for one canvas.

    The rotation is given as nine numbers, so that it can be the key of a cache.
    """
    rays, lit = _rays(projection)
    rotation = np.array(level_from_camera, np.float32).reshape(3, 3)
    level_rays = np.tensordot(rotation, rays, 1)
    right, _, forward = level_rays
    bearings = np.arctan2(-right, forward)

    first_bearing = float(bearings.min())
    span = float(np.ptp(bearings)) + 1e-4  # The margin keeps the last ray in the last sector.
    sector_count = ceil(span / _WIDEST_CANVAS)
    sectors = ((bearings - first_bearing) * (sector_count / span)).astype(np.uint8)

    focal = float(projection.intrinsics[0, 0])
    parts = []
    for sector in range(sector_count):
        mask = lit & (sectors == sector)
        if mask.any():
            yaw = first_bearing + (sector + 0.5) * span / sector_count
            parts.append(_fit_part(level_rays, mask, yaw, focal))
    return parts


def _fit_part(level_rays: Array, mask: Array, yaw: float, focal: float) -> _Part:
    """Return the part that looks along `yaw`, with a canvas that just holds the masked rays."""
    right, down, forward = level_rays
    cosine = np.float32(np.cos(yaw))
    sine = np.float32(np.sin(yaw))
    depths = np.maximum(cosine * forward - sine * right, 1e-6)
    slopes = (down / depths).clip(-_STEEPEST_SLOPE, _STEEPEST_SLOPE)
    # These are measured from the principal point, where the mask puts all other rays.
    columns = focal * (cosine * right + sine * forward) / depths * mask
    rows = focal * slopes * mask

    left, width = _extent(columns)
    top, height = _extent(rows)
    canvas = Canvas((width, height), (focal, focal), principal_point=(-left, -top))
    sources = np.stack([columns - left, rows - top])
    return _Part(yaw, canvas, sources, mask.view(np.uint8))


def _extent(coordinates: Array) -> tuple[int, int]:
    """Return the first pixel and the length of a canvas's side that holds these coordinates."""
    # Each canvas holds its own centre, so that it always has a horizon.
    first = int(min(coordinates.min(), 0)) - _MARGIN_PIXELS
    last = int(max(coordinates.max(), 0)) + _MARGIN_PIXELS
    return first, last - first + 1
