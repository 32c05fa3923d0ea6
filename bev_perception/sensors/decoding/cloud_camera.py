"""Recovers the camera that saw an organised cloud, since its holes need rays once filled."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bev_perception.arrays import Array
from bev_perception.errors import SetupError
from bev_perception.sensors.depth import RawDepth, require_metres
from bev_perception.sensors.image import RawImage
from bev_perception.sensors.rgbd import RgbdFrame
from bev_perception.sensors.transforms import BODY_FROM_OPTICAL

_SAMPLES_PER_SIDE, _ENOUGH_SAMPLES = 16, 50
_PINHOLE_MISFIT = 0.25
"""In pixels. Above it, each point keeps its own ray."""
_LENS_MISFIT = 0.15
"""As a share of the longer side. No lens bends more."""


class _Fit(NamedTuple):
    misfit: float
    looks_along_x: bool
    focal: Array
    centre: Array


class CloudCamera:
    """The cloud must be in its sensor's frame: the optical one, or x forward and z up."""

    def __init__(self, topic: str = "cloud") -> None:
        self._topic, self._last = topic, _Fit(0, False, np.ones(2), np.zeros(2))

    def frame(
        self, stamp_ns: int, frame_id: str, xyz: Sequence[Array], colour: RawImage
    ) -> RgbdFrame:
        """`xyz` are three arrays of [row, column], in metres."""
        pixels, points = _samples(xyz)
        if len(points) < _ENOUGH_SAMPLES or not np.ptp(pixels, axis=0).all():
            nothing = RawDepth(np.zeros(xyz[0].shape, np.float32))
            return RgbdFrame(stamp_ns, frame_id, colour, nothing, np.eye(3))
        fit = self._fit(pixels, points, max(xyz[0].shape))
        depth = xyz[0 if fit.looks_along_x else 2]
        intrinsics, pinhole = np.diag([*fit.focal, 1]), None
        intrinsics[:2, 2] = fit.centre
        if fit.misfit > _PINHOLE_MISFIT:
            pinhole = _pinhole_pixels(xyz, depth, fit)
        turn = BODY_FROM_OPTICAL if fit.looks_along_x else None
        return RgbdFrame(stamp_ns, frame_id, colour, RawDepth(depth), intrinsics, turn, pinhole)

    def _fit(self, pixels: Array, points: Array, side: int) -> _Fit:
        require_metres(np.linalg.norm(points, axis=1), self._topic)
        # Keeping the last camera spares the GPU a new table of rays.
        if (fit := _fitted(pixels, points, self._last.looks_along_x, self._last)).misfit > 0.01:
            fits = (_fitted(pixels, points, along_x) for along_x in (False, True))
            fit = min(fits, key=lambda each: each.misfit)
        if fit.misfit > _LENS_MISFIT * side:
            raise SetupError(
                f"{self._topic} has points that do not lie along their pixels' rays: "
                "send the cloud in its sensor's own frame, before any transform"
            )
        self._last = fit
        return fit


def _samples(xyz: Sequence[Array]) -> tuple[Array, Array]:
    """Some known points and their pixels: all, if the cloud is nearly empty."""
    for step in (max(min(xyz[0].shape) // _SAMPLES_PER_SIDE, 1), 1):
        points = np.stack([axis[::step, ::step] for axis in xyz], axis=2, dtype=float)
        known = np.isfinite(points).all(axis=2) & points.any(axis=2)
        if known.sum() >= 2 * _ENOUGH_SAMPLES:
            break
    return step * np.argwhere(known)[:, ::-1], points[known]


def _fitted(pixels: Array, points: Array, along_x: bool, given: _Fit | None = None) -> _Fit:
    optical = points @ BODY_FROM_OPTICAL[:3, :3] if along_x else points
    ahead = optical[:, 2] > 0
    pixels, rays = pixels[ahead], optical[ahead, :2] / optical[ahead, 2:]
    if ahead.mean() < 0.9 or not rays.var(axis=0).all():
        return _Fit(np.inf, along_x, np.ones(2), np.zeros(2))
    if given:
        focal, centre = given.focal, given.centre
    else:
        focal = ((rays - rays.mean(axis=0)) * pixels).mean(axis=0) / rays.var(axis=0)
        centre = (pixels - focal * rays).mean(axis=0)
    upright = focal.min() > 0 and focal.max() < 1.25 * focal.min()
    misfit = abs(rays * focal + centre - pixels).max() if upright else np.inf
    return _Fit(float(misfit), along_x, focal, centre)


def _pinhole_pixels(xyz: Sequence[Array], depth: Array, fit: _Fit) -> Array:
    (height, width), known = depth.shape, (depth > 0) & (depth < np.inf)
    pixels = np.empty((height, width, 2), np.float32)
    sides, sign = (xyz[1:], -1) if fit.looks_along_x else (xyz[:2], 1)
    for axis, own in enumerate((np.arange(width), np.arange(height)[:, None])):
        with np.errstate(all="ignore"):
            seen = sides[axis] / depth * float(sign * fit.focal[axis]) + float(fit.centre[axis])
        pixels[..., axis] = np.where(known & np.isfinite(seen), seen, own.astype(np.float32))
    return pixels
