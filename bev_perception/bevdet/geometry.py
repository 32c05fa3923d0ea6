"""The small matrices that each frame gives the network and the operators, in float64."""

from collections.abc import Collection

import numpy as np

from bev_perception.arrays import Array, Transform
from bev_perception.bevdet.config import BevDetConfig, Grid
from bev_perception.bevdet.views.framing import NetworkView
from bev_perception.ops.images.crop import Crop
from bev_perception.sensors.transforms import inverse

CAMERA_DESCRIPTOR_SIZE = 27
HEIGHT_DESCRIPTOR = 26
_DESCRIBED_IMAGE = 1600, 900


class RigGeometry:
    def __init__(self, views: Collection[NetworkView], config: BevDetConfig) -> None:
        self._config, self._views = config, views
        self._intrinsics = np.array([view.intrinsics for view in views])
        self._base_from_camera = np.array([view.base_from_camera for view in views])
        self._input_from_image = np.array([view.input_from_image for view in views])

    def descriptors(self) -> Array:
        """What the camera-aware depth network is told of each camera."""
        cameras, intrinsics, crops = len(self._views), self._intrinsics, self._input_from_image
        if self._config.rig:
            # As the nuScenes-sized camera that gives the same input, so resolution has no effect.
            described = Crop.bottom(_DESCRIBED_IMAGE, self._config.input_size).input_from_image
            intrinsics, crops = np.linalg.inv(described) @ crops @ intrinsics, described[None]
        descriptors = np.empty((cameras, CAMERA_DESCRIPTOR_SIZE))
        descriptors[:, :4] = intrinsics[:, [0, 1, 0, 1], [0, 1, 2, 2]]
        descriptors[:, 4:10] = crops[:, :2].reshape(-1, 6)
        descriptors[:, 10:15] = 1, 0, 0, 1, 1  # No BEV augmentation.
        descriptors[:, 15:] = self._base_from_camera[:, :3].reshape(cameras, 12)
        descriptors[:, HEIGHT_DESCRIPTOR] = [view.told_height for view in self._views]
        return descriptors

    def cell_from_frustum(self) -> Array:
        """For `lift_pool`."""
        return self._config.grid.cell_from_base[:3] @ self.base_from_frustum()

    def base_from_frustum(self) -> Array:
        ray_from_input = np.linalg.inv(self._input_from_image @ self._intrinsics)
        matrices = self._base_from_camera.astype(float)
        matrices[:, :, :3] = matrices[:, :, :3] @ ray_from_input @ input_from_feature(self._config)
        matrices[:, :, :3] *= np.array([view.depth_scale for view in self._views])[:, None, None]
        return matrices


def input_from_feature(config: BevDetConfig) -> Array:
    """Feature cells run from corner to corner of the input."""
    (width, height), (columns, rows) = config.input_size, config.feature_size
    return np.diag([(width - 1) / (columns - 1), (height - 1) / (rows - 1), 1])


def saved_from_current(
    grid: Grid, odom_from_saved: Transform, odom_from_current: Transform
) -> Array:
    """For `align`. As in training, z is struck out, and an index stands for its cell's corner."""
    motion = inverse(odom_from_saved) @ odom_from_current
    rotation = motion[:2, :2]
    shift = (rotation @ grid.origin + motion[:2, 3] - grid.origin) / grid.cell_size
    return np.column_stack([rotation, shift])
