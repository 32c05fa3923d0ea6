"""What a camera sees of the horizon and the ground, and the views that it takes to cover that."""

from math import atan, ceil

import numpy as np

from bev_perception.arrays import Array
from bev_perception.bevdet.views.trained_rig import TrainedCamera
from bev_perception.ops.images.reprojection import Stretch
from bev_perception.sensors.cameras.projection import projected
from bev_perception.sensors.frame import View
from bev_perception.sensors.transforms import level_camera

_BEARINGS = np.radians(np.arange(-180, 180, 0.25) + 0.125)
"""The directions in which a field is probed: all round, at every quarter of a degree."""
_PROBED_ROWS = 0.1, 0.9
"""The highest and the lowest row of a view that are probed, as shares of its height."""
_EXTRA_GROUND_SLOPE = 0.03
"""How much more steeply than at the edge of the grid a camera must see the ground."""
_TOLERATED_EXCESS = 0.05
"""The share of one view by which a field may be wider than its views, and not get another."""


class CameraField:
    """The horizontal field of a real camera, in the rows that a trained camera needs.

    Bearings and yaws are in radians, leftward of the camera's heading. Slopes are metres down for
    each metre out.
    """

    def __init__(
        self, view: View, trained: TrainedCamera, stretch: Stretch, input_size: tuple[int, int]
    ) -> None:
        width, height = input_size
        centre = trained.principal_point[0]
        focal = trained.focal[0]
        # One view reaches this far to each side of its yaw.
        self._reach_right = atan((width - centre) / focal)
        self._reach_left = atan(centre / focal)

        far_slope, near_slope = _needed_slopes(trained, stretch, height)
        self.sees_horizon = _bearings_seen(view, far_slope).size > 0
        self.sees_ground = _bearings_seen(view, near_slope).size > 0

        bearings = _bearings_seen(view, (far_slope + near_slope) / 2)
        self.right = 0.0
        self.left = 0.0
        if bearings.size:
            self.right = float(bearings[0])
            self.left = float(bearings[-1])

    def covering_yaws(self) -> list[float]:
        """Return the yaws of as few views as cover the field, with their overlaps shared evenly."""
        field_width = self.left - self.right
        view_width = self._reach_left + self._reach_right
        count = ceil(field_width / view_width - _TOLERATED_EXCESS)
        if count <= 1:
            return [(self.left + self.right) / 2]
        step = min((field_width - view_width) / (count - 1), view_width)
        middle = (self.left - self._reach_left + self.right + self._reach_right) / 2
        return [middle + step * (index - (count - 1) / 2) for index in range(count)]

    def share_covered_by(self, yaws: list[float]) -> float:
        """Return the share of the field that views at these ascending yaws cover."""
        if self.left <= self.right:
            return 0.0
        covered_left = min(self.left, yaws[-1] + self._reach_left)
        covered_right = max(self.right, yaws[0] - self._reach_right)
        return (covered_left - covered_right) / (self.left - self.right)


def _needed_slopes(
    trained: TrainedCamera, stretch: Stretch, input_height: int
) -> tuple[Array, Array]:
    """Return the slopes at which a real camera must see the horizon, and the nearer ground."""
    columns = np.full(2, trained.principal_point[0])
    rows = np.array(_PROBED_ROWS) * input_height
    _, slopes = projected(trained.level_from_pixel, columns, rows)
    top, bottom = np.sort(slopes)
    # A trained camera that looks steeply down holds no horizon, so its top rows stand in.
    horizon = np.clip(0, top, bottom)
    ground = np.minimum(max(top, stretch.knee) + _EXTRA_GROUND_SLOPE, bottom)
    return horizon, stretch.true_slope(ground)


def _bearings_seen(view: View, slope: Array) -> Array:
    """Return the bearings, in ascending order, at which the camera sees a ray of that slope."""
    pose = view.base_from_camera
    camera_from_level = pose[:3, :3].T @ level_camera(pose)[:3, :3]
    level_rays = -np.sin(_BEARINGS), np.full_like(_BEARINGS, slope), np.cos(_BEARINGS)
    x, y, z = camera_from_level @ level_rays
    _, _, seen = view.projection.pixels(x, y, z)
    return _BEARINGS[seen]
