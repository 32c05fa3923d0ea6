"""Refuses calibrations that cannot be true of the images that they come with."""

from math import radians, tan
from typing import Any

import numpy as np

from bev_perception.arrays import Array
from bev_perception.errors import SetupError
from bev_perception.sensors.cameras.lens import Lens
from bev_perception.sensors.cameras.projection import Projection

_WIDEST_DEGREES = 160
"""The widest view that a plausible focal length gives a pinhole camera."""
_FARTHEST_SIDEWAYS = 0.2
"""The largest share of an image's width by which its principal point may miss the middle."""
_CENTRED = 0.08
"""The share of a side within which the principal point of an uncropped image is of the middle."""
_SOUND_SHARE = 0.8
"""The share of the way to an image's edges that its distortion must be able to undo.

A sound calibration may fold farther out, where its target was never seen.
"""
_PROBES = 32
"""The number of places at which distortion is undone and done again."""
_ROUND_TRIP_TOLERANCE = 0.02
"""The share of an image's longer side by which such a place may have moved."""


def require_region_inside(info: Any, topic: str) -> None:
    """Refuse a region of interest that reaches beyond the calibrated image."""
    right = info.roi.x_offset + (info.roi.width or info.width)
    bottom = info.roi.y_offset + (info.roi.height or info.height)
    if right > info.width or bottom > info.height:
        raise SetupError(
            f"{topic} has a ROI that reaches to ({right}, {bottom}), outside its "
            f"{info.width}x{info.height} images: give the size and the calibration of the whole "
            "sensor, or no ROI if the cropped images were calibrated"
        )


def require_fitting(intrinsics: Array, optical_from_image: Array, info: Any, topic: str) -> None:
    """Refuse a focal length or a principal point that does not suit the sensor's resolution."""
    focal_x, _, centre_x = intrinsics[0]
    _, focal_y, centre_y = intrinsics[1]

    side_in_focal_lengths = max(info.width / focal_x, info.height / focal_y)
    if side_in_focal_lengths > 2 * tan(radians(_WIDEST_DEGREES / 2)):
        raise SetupError(
            f"{topic} holds a focal length of {min(focal_x, focal_y):g} pixels, "
            f"which would see more than {_WIDEST_DEGREES}°: calibrate the camera"
        )

    # Rectifying eyes that converge moves the principal point away from the lens's own axis.
    lens_axis = intrinsics @ optical_from_image[2, :3]
    if not (_is_central(intrinsics[:, 2], info) or _is_central(lens_axis, info)):
        raise SetupError(
            f"{topic} puts the centre of {info.width}x{info.height} images at "
            f"({centre_x:.0f}, {centre_y:.0f}): publish the calibration of this resolution, "
            "or for cropped images that of the whole sensor with a ROI"
        )


def require_raw(info: Any, topic: str) -> None:
    """Refuse to take images for raw if P suits their size and K does not.

    Such images have probably been rectified and cropped, whatever their topic is called.
    """
    k_miss = abs(_off_centre(np.reshape(info.k, (3, 3))[:, 2], info)).max()
    p_miss = abs(_off_centre(np.reshape(info.p, (3, 4))[:, 2], info)).max()
    if k_miss > _CENTRED and p_miss < k_miss / 2:
        raise SetupError(
            f"{topic} has a P that fits {info.width}x{info.height} images better than its K does, "
            "so they may be rectified although their topic's name does not say so: "
            "set rectified to true or false"
        )


def require_unfolded(lens: Lens, topic: str) -> None:
    """Refuse distortion that lays one part of the picture over another, well inside the image."""
    size = np.array(lens.size)
    # The picture of a fisheye may be a circle that only spans the shorter side.
    extent = size.min() if lens.equidistant else size
    angles = np.linspace(0, 2 * np.pi, _PROBES, endpoint=False)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    probes = (size + _SOUND_SHARE * extent * directions) / 2

    projection = Projection(lens.size, np.reshape(lens.intrinsics, (3, 3)), lens)
    with np.errstate(all="ignore"):  # Absurd coefficients overflow.
        rays = projection.rays(*probes.T)
        columns, rows, _ = projection.pixels(*rays.T)
    errors = np.column_stack([columns, rows]) - probes
    if not (abs(errors) < _ROUND_TRIP_TOLERANCE * size.max()).all():
        raise SetupError(
            f"{topic} holds a distortion D that folds the picture over itself well inside the "
            "image: calibrate the camera again, with a fisheye's model if its lens is very wide"
        )


def _is_central(point: Array, info: Any) -> bool:
    """Tell whether a lens's axis can meet the image at this homogeneous point.

    Cutting off the sky or the bonnet moves it far up or down. The calibration of another
    resolution moves it along the diagonal.
    """
    sideways, down = _off_centre(point, info)
    along_diagonal = min(sideways, down) > _CENTRED or max(sideways, down) < -_CENTRED
    return abs(sideways) < _FARTHEST_SIDEWAYS and down < 0.5 and not along_diagonal


def _off_centre(point: Array, info: Any) -> Array:
    """Return how far a homogeneous point is from the image's middle, in shares of its sides."""
    with np.errstate(all="ignore"):  # A blank matrix gives NaN, which fits nothing.
        return point[:2] / point[2] / (info.width, info.height) - 0.5
