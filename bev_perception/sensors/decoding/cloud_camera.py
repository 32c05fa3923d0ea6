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

_SAMPLES_PER_SIDE = 16
"""The number of points that are sampled along a cloud's shorter side, roughly."""
_ENOUGH_SAMPLES = 50
"""The fewest known points to which a camera is fitted."""
_SAME_CAMERA_MISFIT = 0.01
"""The misfit in pixels up to which the last cloud's camera is kept."""
_PINHOLE_MISFIT = 0.25
"""The misfit in pixels above which each point keeps its own ray."""
_LENS_MISFIT = 0.15
"""The largest misfit, as a share of the longer side. No lens bends more."""
_LEAST_SHARE_AHEAD = 0.9
"""The share of the points that must lie in front of a camera."""
_LARGEST_FOCAL_RATIO = 1.25
"""The limit for the ratio between a camera's two focal lengths."""


class _Fit(NamedTuple):
    """A pinhole camera, and how well it explains a cloud."""

    misfit: float
    """The largest error of a sample's column or row, or infinity if the camera is implausible."""
    looks_along_x: bool
    """Whether the cloud has x forward and z up, and so is not in the optical frame."""
    focal: Array
    """The focal lengths [xy] in pixels."""
    centre: Array
    """The principal point [xy] in pixels."""


class CloudCamera:
    """A pinhole camera that is fitted to a topic's clouds, to make RGB-D frames of them.

    A cloud must be in its sensor's frame: the optical one, or one with x forward and z up. Gazebo
    sends the latter axes under the name of the optical frame, and then the name is believed.
    """

    def __init__(self, topic: str = "cloud") -> None:
        self._topic = topic
        self._last_fit = _no_fit(looks_along_x=False)

    def frame(
        self, stamp_ns: int, frame_id: str, xyz: Sequence[Array], colour: RawImage
    ) -> RgbdFrame:
        """Make an RGB-D frame of a cloud, whose `xyz` are three arrays [row, column] in metres.

        If too few points are known to fit a camera, all of the frame's depth is unknown.
        """
        shape = xyz[0].shape
        pixels, points = _sample_known_points(xyz)
        # Points of a single row or column do not determine a camera either.
        if len(points) < _ENOUGH_SAMPLES or not np.ptp(pixels, axis=0).all():
            unknown = RawDepth(np.zeros(shape, np.float32))
            return RgbdFrame(stamp_ns, frame_id, colour, unknown, np.eye(3))

        fit = self._update_fit(pixels, points, longer_side=max(shape))
        intrinsics = np.diag([*fit.focal, 1])
        intrinsics[:2, 2] = fit.centre
        if fit.looks_along_x:
            depth = xyz[0]
            frame_from_optical = None if _is_optical(frame_id) else BODY_FROM_OPTICAL
        else:
            depth = xyz[2]
            frame_from_optical = None
        pinhole_pixels = _pinhole_pixels(xyz, depth, fit) if fit.misfit > _PINHOLE_MISFIT else None
        return RgbdFrame(
            stamp_ns,
            frame_id,
            colour,
            RawDepth(depth),
            intrinsics,
            frame_from_optical,
            pinhole_pixels,
        )

    def _update_fit(self, pixels: Array, points: Array, longer_side: int) -> _Fit:
        """Return the last camera if it explains the samples, or else the best new one."""
        require_metres(np.linalg.norm(points, axis=1), self._topic)
        # Keeping the last camera spares the GPU a new table of rays.
        fit = _fit_camera(pixels, points, self._last_fit.looks_along_x, given=self._last_fit)
        if fit.misfit > _SAME_CAMERA_MISFIT:
            along_z = _fit_camera(pixels, points, looks_along_x=False)
            along_x = _fit_camera(pixels, points, looks_along_x=True)
            fit = along_x if along_x.misfit < along_z.misfit else along_z
        if fit.misfit > _LENS_MISFIT * longer_side:
            raise SetupError(
                f"{self._topic} has points that do not lie along their pixels' rays: "
                "send the cloud in its sensor's own frame, before any transform"
            )
        self._last_fit = fit
        return fit


def _is_optical(frame_id: str) -> bool:
    """Tell whether a frame has the suffix by which REP 103 marks axes with z forward."""
    return frame_id.lower().removesuffix("_frame").removesuffix("_link").endswith("optical")


def _sample_known_points(xyz: Sequence[Array]) -> tuple[Array, Array]:
    """Return the pixels [sample, xy] and the points [sample, xyz] of some known points.

    They lie on a coarse grid. If the cloud is nearly empty, all known points are taken.
    """
    coarse_step = max(min(xyz[0].shape) // _SAMPLES_PER_SIDE, 1)
    for step in (coarse_step, 1):
        points = np.stack([axis[::step, ::step] for axis in xyz], axis=2, dtype=float)
        known = np.isfinite(points).all(axis=2) & points.any(axis=2)
        if known.sum() >= 2 * _ENOUGH_SAMPLES:
            break
    columns_and_rows = np.argwhere(known)[:, ::-1]
    return step * columns_and_rows, points[known]


def _no_fit(looks_along_x: bool) -> _Fit:
    return _Fit(np.inf, looks_along_x, focal=np.ones(2), centre=np.zeros(2))


def _fit_camera(
    pixels: Array, points: Array, looks_along_x: bool, given: _Fit | None = None
) -> _Fit:
    """Fit a camera to the samples by least squares, or only measure how well `given` fits."""
    optical_points = points @ BODY_FROM_OPTICAL[:3, :3] if looks_along_x else points
    ahead = optical_points[:, 2] > 0
    pixels = pixels[ahead]
    rays = optical_points[ahead, :2] / optical_points[ahead, 2:]
    if ahead.mean() < _LEAST_SHARE_AHEAD or not rays.var(axis=0).all():
        return _no_fit(looks_along_x)

    if given:
        focal = given.focal
        centre = given.centre
    else:
        covariance = ((rays - rays.mean(axis=0)) * pixels).mean(axis=0)
        focal = covariance / rays.var(axis=0)
        centre = (pixels - focal * rays).mean(axis=0)
    is_plausible = focal.min() > 0 and focal.max() < _LARGEST_FOCAL_RATIO * focal.min()
    misfit = abs(rays * focal + centre - pixels).max() if is_plausible else np.inf
    return _Fit(float(misfit), looks_along_x, focal, centre)


def _pinhole_pixels(xyz: Sequence[Array], depth: Array, fit: _Fit) -> Array:
    """Return the places [row, column, xy] at which the fitted camera sees each point.

    An unknown point keeps the place of its own pixel.
    """
    if fit.looks_along_x:
        sideways = xyz[1:]
        sign = -1  # Here y points left and z up, against the columns and the rows.
    else:
        sideways = xyz[:2]
        sign = 1
    height, width = depth.shape
    known = (depth > 0) & (depth < np.inf)
    columns = np.arange(width)
    rows = np.arange(height)[:, None]

    pixels = np.empty((height, width, 2), np.float32)
    for axis, grid in enumerate((columns, rows)):
        focal = float(sign * fit.focal[axis])
        centre = float(fit.centre[axis])
        with np.errstate(all="ignore"):
            seen_at = sideways[axis] / depth * focal + centre
        is_seen = known & np.isfinite(seen_at)
        pixels[..., axis] = np.where(is_seen, seen_at, grid.astype(np.float32))
    return pixels
