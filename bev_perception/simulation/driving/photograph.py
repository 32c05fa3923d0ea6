"""What a camera with any lens and tilt sees, put together from level pinhole pictures."""

from functools import lru_cache
from math import ceil
from typing import NamedTuple

import cv2
import numpy as np

from bev_perception.arrays import Array, Transform
from bev_perception.sensors.cameras.projection import Projection
from bev_perception.sensors.transforms import level_camera, level_pose
from bev_perception.simulation.driving.renderer import Canvas, Renderer

_WIDEST_CANVAS = np.radians(100)
_STEEPEST_SLOPE = 2.0
"""Steeper rays get the colour of this slope, which keeps the canvases small."""


class _Part(NamedTuple):
    """One level picture, and the pixels of the camera that are taken from it."""

    yaw: float
    canvas: Canvas
    sources: Array
    chosen: Array


class Photographer:
    def __init__(self, renderer: Renderer) -> None:
        self._renderer = renderer
        # A rig's cameras keep their parts for as long as the vehicle's body keeps its tilt.
        self._parts = lru_cache(maxsize=16)(_parts)

    def take(
        self, seconds: float, projection: Projection, odom_from_camera: Transform
    ) -> tuple[Array, Array]:
        """Return an RGB image, and for each actor the pixels that show it."""
        odom_from_level = level_camera(odom_from_camera)
        level_from_camera = (odom_from_level[:3, :3].T @ odom_from_camera[:3, :3]).round(7)
        if projection.lens is None and np.array_equal(level_from_camera, np.eye(3)):
            canvas = Canvas.of(projection.size, projection.intrinsics)
            image, owners = self._renderer.render(seconds, canvas, odom_from_camera)
            return image, self._renderer.pixels_of_actors(owners)
        image = np.zeros((*projection.size[::-1], 3), np.uint8)
        owners = np.zeros(image[::2, ::2].shape[:2], np.uint16)
        for yaw, canvas, sources, chosen in self._parts(projection, tuple(level_from_camera.flat)):
            odom_from_canvas = odom_from_level.copy()
            odom_from_canvas[:3, :3] = level_pose(yaw)[:3, :3] @ odom_from_level[:3, :3]
            picture, its_owners = self._renderer.render(seconds, canvas, odom_from_canvas)
            cv2.copyTo(_sampled(picture, sources, cv2.INTER_LINEAR), chosen, image)
            seen_owners = _sampled(its_owners, sources[:, ::2, ::2] / 2, cv2.INTER_NEAREST)
            np.copyto(owners, seen_owners, where=chosen[::2, ::2] > 0)
        return image, self._renderer.pixels_of_actors(owners)


def _sampled(picture: Array, sources: Array, interpolation: int) -> Array:
    return cv2.remap(picture, sources[0], sources[1], interpolation, None, cv2.BORDER_REPLICATE)


@lru_cache(maxsize=16)
def _rays(projection: Projection) -> tuple[Array, Array]:
    """Return the ray [xyz, row, column] of each pixel, and whether the lens lights that pixel."""
    width, height = projection.size
    rays = projection.rays(np.arange(width), np.arange(height)[:, None])
    lit = ~np.isnan(rays[..., 0])
    rays[~lit] = 0, 0, 1
    return np.moveaxis(rays, -1, 0).astype(np.float32, order="C"), lit


def _parts(projection: Projection, level_from_camera: tuple[float, ...]) -> list[_Part]:
    rays, lit = _rays(projection)
    right, down, forward = np.tensordot(np.float32(level_from_camera).reshape(3, 3), rays, 1)
    bearing = np.arctan2(-right, forward)
    first, span = float(bearing.min()), float(np.ptp(bearing)) + 1e-4
    count = ceil(span / _WIDEST_CANVAS)
    sector = ((bearing - first) * (count / span)).astype(np.uint8)
    focal, parts = float(projection.intrinsics[0, 0]), []
    for index in range(count):
        chosen = lit & (sector == index)
        if not chosen.any():
            continue
        yaw = first + (index + 0.5) * span / count
        cosine, sine = np.float32([np.cos(yaw), np.sin(yaw)])
        depth = np.maximum(cosine * forward - sine * right, 1e-6)
        column = focal * (cosine * right + sine * forward) / depth * chosen
        row = focal * (down / depth).clip(-_STEEPEST_SLOPE, _STEEPEST_SLOPE) * chosen
        # Each canvas holds its own centre, so that it always has a horizon.
        left, top = (int(min(each.min(), 0)) - 4 for each in (column, row))
        size = int(max(column.max(), 0)) + 5 - left, int(max(row.max(), 0)) + 5 - top
        canvas = Canvas(size, (focal, focal), (-left, -top))
        sources = np.stack([column - left, row - top])
        parts.append(_Part(yaw, canvas, sources, chosen.view(np.uint8)))
    return parts
