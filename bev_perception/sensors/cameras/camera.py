"""The model of the images that a camera topic carries, as read from its CameraInfo."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bev_perception.arrays import Array, Transform
from bev_perception.errors import SetupError
from bev_perception.sensors.cameras import plausibility
from bev_perception.sensors.cameras.lens import Lens

MAX_IMAGE_SIDE = 8192
"""The most pixels that a side of any image may have."""
_ROTATION_TOLERANCE = 0.01
"""How far an element of R times its transpose may be from the identity's."""
_LONGEST_BASELINE = 5
"""The most metres between the eyes of a stereo pair. A longer one was given in another unit."""

_FISHEYE_COEFFICIENTS = 4
_PINHOLE_COEFFICIENTS = 14
_COEFFICIENT_COUNTS = {
    "plumb_bob": _PINHOLE_COEFFICIENTS,
    "rational_polynomial": _PINHOLE_COEFFICIENTS,
    "equidistant": _FISHEYE_COEFFICIENTS,
    "fisheye": _FISHEYE_COEFFICIENTS,
}
"""The number of coefficients that OpenCV takes for each model. Those a message lacks are zero."""


@dataclass(frozen=True)
class Camera:
    """A camera's calibration for the images that it sends, after any cropping and binning."""

    frame_id: str
    """The name of the optical frame, as the CameraInfo gives it."""
    size: tuple[int, int]
    """The width and the height in pixels."""
    intrinsics: Array
    """The 3x3 camera matrix."""
    optical_from_image: Transform
    """The pose in the optical frame of the camera that would see these images.

    It holds the rotation that rectification gave them, and the offset of a stereo pair's second
    eye from the first, whose frame it shares.
    """
    lens: Lens | None = None
    """The distortion of the images, or None if they are those of a pinhole camera."""


def camera_from_info(info: Any, topic: str, *, rectified: bool, stated: bool = False) -> Camera:
    """Read a sensor_msgs/CameraInfo. Rectified images follow its P and R, others its K and D.

    Where it gives only P and no distortion, P describes the images whether rectified or not.
    Unless the user has `stated` that images are raw, a message that suggests otherwise is refused.
    """
    binning = np.maximum([info.binning_x, info.binning_y], 1)
    width = int((info.roi.width or info.width) // binning[0])
    height = int((info.roi.height or info.height) // binning[1])

    intrinsics = np.array(info.k, float).reshape(3, 3)
    optical_from_image = np.eye(4)
    has_only_p = not np.any(info.k) and not _distorts(info)
    if info.p[0] and (rectified or has_only_p):
        intrinsics = np.array(info.p, float).reshape(3, 4)[:, :3]
        optical_from_image[:3, :3] = _read_rectification(info, topic).T

    if not (np.isfinite(intrinsics).all() and (intrinsics.diagonal() > 0).all()):
        raise SetupError(f"{topic} holds no valid focal length: calibrate the camera")
    if min(width, height) < 1 or max(width, height) > MAX_IMAGE_SIDE:
        raise SetupError(
            f"{topic} describes {width}x{height} images: "
            f"a side must be 1 to {MAX_IMAGE_SIDE} pixels"
        )
    plausibility.require_region_inside(info, topic)
    if _distorts(info) and not (rectified or stated):
        plausibility.require_raw(info, topic)
    plausibility.require_fitting(intrinsics, optical_from_image, info, topic)
    optical_from_image[:3, 3] = _read_stereo_offset(info, topic)

    # The message describes the whole sensor, of which the images may be a binned region.
    intrinsics[:2, 2] -= (info.roi.x_offset, info.roi.y_offset)
    intrinsics[:2] /= binning[:, None]
    lens = None if rectified else _read_lens(info, topic, (width, height), intrinsics)
    return Camera(info.header.frame_id, (width, height), intrinsics, optical_from_image, lens)


def _read_rectification(info: Any, topic: str) -> Array:
    """Return the 3x3 rotation R. One that is left at zero means no rotation."""
    rotation = np.reshape(info.r, (3, 3)) if np.any(info.r) else np.eye(3)
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=_ROTATION_TOLERANCE):
        raise SetupError(f"{topic} holds an R that is no rotation: calibrate the camera")
    return rotation


def _read_stereo_offset(info: Any, topic: str) -> Array:
    """Return where the fourth column of P puts the camera in its optical frame, in metres."""
    projection = np.array(info.p, float).reshape(3, 4)
    focal_lengths = projection.diagonal()[:2]
    shifts = projection[:2, 3]  # CameraInfo defines the third as zero.
    if not (shifts.any() and (focal_lengths > 0).all()):
        return np.zeros(3)
    offset = np.append(-shifts / focal_lengths, 0)
    baseline = np.linalg.norm(offset)
    if not baseline <= _LONGEST_BASELINE:
        raise SetupError(
            f"{topic} holds a stereo baseline of {baseline:.3g} m in P: "
            "make Tx minus the focal length times the baseline in metres, or zero"
        )
    return _read_rectification(info, topic).T @ offset


def _distorts(info: Any) -> bool:
    """Tell whether raw images are distorted. A fisheye's are even with coefficients of zero."""
    equidistant = _COEFFICIENT_COUNTS.get(info.distortion_model) == _FISHEYE_COEFFICIENTS
    return equidistant or bool(np.any(info.d))


def _read_lens(info: Any, topic: str, size: tuple[int, int], intrinsics: Array) -> Lens | None:
    """Return the lens that D describes, or None if it does not distort."""
    if not _distorts(info):
        return None

    model = info.distortion_model
    count = _COEFFICIENT_COUNTS.get(model)
    equidistant = count == _FISHEYE_COEFFICIENTS
    given = np.trim_zeros(np.array(info.d, float), "b")
    if count is None:
        raise SetupError(
            f"{topic} has the distortion model {model!r}: use {', '.join(_COEFFICIENT_COUNTS)}, "
            "or rectify the images and set rectified to true"
        )
    if given.size > count or not np.isfinite(given).all():
        raise SetupError(f"{topic} holds a D that does not fit {model}: calibrate the camera")
    coefficients = np.pad(given, (0, count - given.size))
    lens = Lens(
        size,
        tuple(intrinsics.ravel().tolist()),
        tuple(coefficients.tolist()),
        equidistant=equidistant,
    )
    plausibility.require_unfolded(lens, topic)
    return lens
