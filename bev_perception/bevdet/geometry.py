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
"""The index of the camera's height in its descriptor. It is the last element of the pose."""
_NUSCENES_IMAGE_SIZE = 1600, 900
_NO_BEV_AUGMENTATION = 1, 0, 0, 1, 1


class RigGeometry:
    """The geometry of some views. Each result has a row for each view.

    A point of a view's *frustum* is (column * depth, row * depth, depth, 1), with the column and
    the row of a cell of its image features.
    """

    def __init__(self, views: Collection[NetworkView], config: BevDetConfig) -> None:
        self._config = config
        self._views = views
        self._intrinsics = np.array([view.intrinsics for view in views])
        self._base_from_camera = np.array([view.base_from_camera for view in views])
        self._input_from_image = np.array([view.input_from_image for view in views])

    def descriptors(self) -> Array:
        """Return what the camera-aware depth network is told of each view's camera."""
        count = len(self._views)
        intrinsics, input_from_image = self._described_calibration()
        descriptors = np.empty((count, CAMERA_DESCRIPTOR_SIZE))
        descriptors[:, :4] = intrinsics[:, [0, 1, 0, 1], [0, 1, 2, 2]]  # fx, fy, cx and cy.
        descriptors[:, 4:10] = input_from_image[:, :2].reshape(-1, 6)
        descriptors[:, 10:15] = _NO_BEV_AUGMENTATION
        descriptors[:, 15:] = self._base_from_camera[:, :3].reshape(count, 12)
        descriptors[:, HEIGHT_DESCRIPTOR] = [view.told_height for view in self._views]
        return descriptors

    def cell_from_frustum(self) -> Array:
        """Return the 3x4 matrices with which `lift_pool` finds the cell of each frustum point."""
        return self._config.grid.cell_from_base[:3] @ self.base_from_frustum()

    def base_from_frustum(self) -> Array:
        """Return the 4x4 matrices that take each frustum point to metres in the base frame."""
        ray_from_input = np.linalg.inv(self._input_from_image @ self._intrinsics)
        depth_scales = np.array([view.depth_scale for view in self._views])
        matrices = self._base_from_camera.astype(float)
        matrices[:, :, :3] = matrices[:, :, :3] @ ray_from_input @ input_from_feature(self._config)
        matrices[:, :, :3] *= depth_scales[:, None, None]
        return matrices

    def _described_calibration(self) -> tuple[Array, Array]:
        """Return the intrinsics and the input_from_image that the descriptors give.

        A model that names its rig is told of the nuScenes-sized camera that would give the same
        input, so that a camera's resolution has no effect.
        """
        if not self._config.rig:
            return self._intrinsics, self._input_from_image
        crop = Crop.bottom(_NUSCENES_IMAGE_SIZE, self._config.input_size)
        input_from_nuscenes = crop.input_from_image
        nuscenes_from_input = np.linalg.inv(input_from_nuscenes)
        intrinsics = nuscenes_from_input @ self._input_from_image @ self._intrinsics
        return intrinsics, input_from_nuscenes[None]


def input_from_feature(config: BevDetConfig) -> Array:
    """Return the 3x3 map from feature cells to pixels. The cells run from corner to corner."""
    width, height = config.input_size
    columns, rows = config.feature_size
    return np.diag([(width - 1) / (columns - 1), (height - 1) / (rows - 1), 1])


def saved_from_current(
    grid: Grid, odom_from_saved: Transform, odom_from_current: Transform
) -> Array:
    """Return the 2x3 map that `align` takes, from the current frame's cells to a saved frame's.

    As in training, z is struck out, and an index stands for its cell's corner.
    """
    motion = inverse(odom_from_saved) @ odom_from_current
    rotation = motion[:2, :2]
    shift = (rotation @ grid.origin + motion[:2, 3] - grid.origin) / grid.cell_size
    return np.column_stack([rotation, shift])
