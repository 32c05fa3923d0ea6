"""The model of the images that a camera topic carries."""

from dataclasses import dataclass
from math import radians, tan
from typing import Any

import numpy as np

from bev_perception.arrays import Array, Transform
from bev_perception.errors import SetupError
from bev_perception.sensors.cameras.lens import Lens

MAX_IMAGE_SIDE = 8192
_WIDEST_DEGREES = 160
_COEFFICIENTS = {"plumb_bob": 14, "rational_polynomial": 14, "equidistant": 4, "fisheye": 4}
"""How many OpenCV takes for each model. Those that a message lacks are zero."""


@dataclass(frozen=True)
class Camera:
    frame_id: str
    size: tuple[int, int]
    """Width and height."""
    intrinsics: Array
    optical_from_image: Transform
    """The rotation that rectification gave the images."""
    lens: Lens | None = None


def camera_from_info(info: Any, topic: str, *, rectified: bool) -> Camera:
    """Read a sensor_msgs/CameraInfo. Rectified images follow its P and R, others its K and D."""
    binning = np.maximum([info.binning_x, info.binning_y], 1)
    width = int((info.roi.width or info.width) // binning[0])
    height = int((info.roi.height or info.height) // binning[1])
    intrinsics, optical_from_image = np.array(info.k, float).reshape(3, 3), np.eye(4)
    if rectified and info.p[0]:
        intrinsics = np.array(info.p, float).reshape(3, 4)[:, :3]
        optical_from_image[:3, :3] = _rectification(info, topic).T
    if not (np.isfinite(intrinsics).all() and (intrinsics.diagonal() > 0).all()):
        raise SetupError(f"{topic} holds no valid focal length: calibrate the camera")
    if min(width, height) < 1 or max(width, height) > MAX_IMAGE_SIDE:
        raise SetupError(
            f"{topic} describes {width}x{height} images: "
            f"a side must be 1 to {MAX_IMAGE_SIDE} pixels"
        )
    _require_plausible(intrinsics, info, topic)

    intrinsics[:2, 2] -= info.roi.x_offset, info.roi.y_offset
    intrinsics[:2] /= binning[:, None]
    lens = None if rectified else _lens(info, topic, (width, height), intrinsics)
    return Camera(info.header.frame_id, (width, height), intrinsics, optical_from_image, lens)


def _rectification(info: Any, topic: str) -> Array:
    rotation = np.reshape(info.r, (3, 3)) if np.any(info.r) else np.eye(3)
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=0.01):
        raise SetupError(f"{topic} holds an R that is no rotation: calibrate the camera")
    return rotation


def _require_plausible(intrinsics: Array, info: Any, topic: str) -> None:
    (fx, _, cx), (_, fy, cy), _ = intrinsics
    if max(info.width / fx, info.height / fy) > 2 * tan(radians(_WIDEST_DEGREES / 2)):
        raise SetupError(
            f"{topic} holds a focal length of {min(fx, fy):g} pixels, which would see more than "
            f"{_WIDEST_DEGREES}°: calibrate the camera"
        )
    if not (0.05 < cx / info.width < 0.95 and cy < info.height):
        raise SetupError(
            f"{topic} puts the centre of {info.width}x{info.height} images at "
            f"({cx:.0f}, {cy:.0f}): publish the calibration of this resolution"
        )


def _lens(info: Any, topic: str, size: tuple[int, int], intrinsics: Array) -> Lens | None:
    model, given = info.distortion_model, np.trim_zeros(np.array(info.d, float), "b")
    count = _COEFFICIENTS.get(model)
    if count != 4 and not given.size:
        return None
    if count is None:
        raise SetupError(
            f"{topic} has the distortion model {model!r}: use {', '.join(_COEFFICIENTS)}, "
            "or rectified images on a topic named like image_rect"
        )
    if given.size > count or not np.isfinite(given).all():
        raise SetupError(f"{topic} holds a D that does not fit {model}: calibrate the camera")
    coefficients = np.pad(given, (0, count - given.size))
    return Lens(
        size,
        tuple(intrinsics.ravel().tolist()),
        tuple(coefficients.tolist()),
        equidistant=count == 4,
    )
