"""The pinhole model of the images that a camera topic carries."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bev_perception.arrays import Array, Transform
from bev_perception.errors import InputError

MAX_IMAGE_SIDE = 8192


@dataclass(frozen=True)
class Camera:
    frame_id: str
    size: tuple[int, int]
    """Width and height."""
    intrinsics: Array
    optical_from_image: Transform
    """The rotation that rectification gave the images."""


def camera_from_info(info: Any, topic: str, *, rectified: bool) -> Camera:
    """Read a sensor_msgs/CameraInfo. Rectified images follow its P and R, and others its K."""
    intrinsics = np.array(info.k, float).reshape(3, 3)
    optical_from_image = np.eye(4)
    if rectified and info.p[0]:
        intrinsics = np.array(info.p, float).reshape(3, 4)[:, :3]
        if np.any(info.r):
            optical_from_image[:3, :3] = np.reshape(info.r, (3, 3)).T
    elif not rectified and (np.any(info.d) or info.distortion_model == "equidistant"):
        raise InputError(
            f"{topic} describes lens distortion, which the detector does not remove: "
            "rectify the images (image_proc does) and use their image_rect topic"
        )
    if not (np.isfinite(intrinsics).all() and (intrinsics.diagonal() > 0).all()):
        raise InputError(f"{topic} holds no valid focal length: calibrate the camera")

    binning = np.maximum([info.binning_x, info.binning_y], 1)
    intrinsics[:2, 2] -= info.roi.x_offset, info.roi.y_offset
    intrinsics[:2] /= binning[:, None]
    width = int((info.roi.width or info.width) // binning[0])
    height = int((info.roi.height or info.height) // binning[1])
    if min(width, height) < 1 or max(width, height) > MAX_IMAGE_SIDE:
        raise InputError(
            f"{topic} describes {width}x{height} images: "
            f"a side must be 1 to {MAX_IMAGE_SIDE} pixels"
        )
    return Camera(info.header.frame_id, (width, height), intrinsics, optical_from_image)
