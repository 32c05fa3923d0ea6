"""Which part of an image the network sees, and at what scale."""

from dataclasses import replace

from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.trained_rig import TrainedCamera
from bev_perception.ops.crop import Crop
from bev_perception.sensors.frame import View

_LEAST_SKY = 0.2
"""The share of the input that stays above the principal point, where distant objects are."""


def crop_for(view: View, config: BevDetConfig) -> Crop:
    """The one that makes this camera look most like a camera of training."""
    if config.rig is None:
        return Crop.bottom(view.image.size, config.input_size)
    crop = full_width(view, config)
    camera, rig = TrainedCamera.of(view, crop), config.rig
    if min(map(camera.pixels_from, rig.cameras), default=0) <= rig.tolerance:
        return crop
    return _matching(view, rig.nearest_in_focal(camera), config.input_size)


def full_width(view: View, config: BevDetConfig) -> Crop:
    crop = Crop.bottom(view.image.size, config.input_size)
    highest = round(view.intrinsics[1, 2] * crop.scale[1] - _LEAST_SKY * config.input_size[1])
    return crop if crop.top <= highest else replace(crop, top=highest)


def _matching(view: View, trained: TrainedCamera, size: tuple[int, int]) -> Crop:
    """With the focal length and the principal point of the trained camera."""

    def along(axis: int) -> tuple[int, float, int]:
        side, k = view.image.size[axis], view.intrinsics
        resized = max(round(side * trained.focal[axis] / k[axis, axis]), 1)
        scale = resized / side
        return resized, scale, round(k[axis, 2] * scale - trained.principal_point[axis])

    (width, scale_x, left), (height, scale_y, top) = along(0), along(1)
    return Crop(view.image.size, size, (scale_x, scale_y), (width, height), left, top)
