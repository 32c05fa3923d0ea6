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
_NEARER = 0.03
"""A camera must see the ground at this much more slope than the edge of the grid has."""
_SPARE = 0.05
"""A field that is wider than its views by this share of one view does not get another."""


class CameraField:
    """Bearings and yaws are in radians, leftward of the camera's heading."""

    def __init__(
        self, view: View, trained: TrainedCamera, stretch: Stretch, input_size: tuple[int, int]
    ) -> None:
        centre, focal = trained.principal_point[0], trained.focal[0]
        self._reach_right = atan((input_size[0] - centre) / focal)
        self._reach_left = atan(centre / focal)

        # A trained camera that looks steeply down holds no horizon, so its top rows stand in.
        rows = np.array([0.1, 0.9]) * input_size[1]
        _, slopes = projected(trained.level_from_pixel, np.full(2, centre), rows)
        top, bottom = np.sort(slopes)
        far = np.clip(0, top, bottom)
        near = stretch.true_slope(np.minimum(max(top, stretch.knee) + _NEARER, bottom))
        self.sees_horizon = bool(_bearings_seen(view, far).size)
        self.sees_ground = bool(_bearings_seen(view, near).size)
        seen = _bearings_seen(view, (far + near) / 2).tolist() or [0.0]
        self.right: float = seen[0]
        self.left: float = seen[-1]

    def covering_yaws(self) -> list[float]:
        """Return the yaws of as few views as cover the field, with their overlaps shared evenly."""
        span, width = self.left - self.right, self._reach_left + self._reach_right
        count = ceil(span / width - _SPARE)
        if count <= 1:
            return [(self.left + self.right) / 2]
        step = min((span - width) / (count - 1), width)
        middle = (self.left - self._reach_left + self.right + self._reach_right) / 2
        return [middle + step * (index - (count - 1) / 2) for index in range(count)]

    def share_covered_by(self, yaws: list[float]) -> float:
        left = min(self.left, yaws[-1] + self._reach_left)
        right = max(self.right, yaws[0] - self._reach_right)
        return (left - right) / (self.left - self.right) if self.left > self.right else 0.0


def _bearings_seen(view: View, slope: Array) -> Array:
    """Look all round, that many metres down for each metre out."""
    pose = view.base_from_camera
    camera_from_level = pose[:3, :3].T @ level_camera(pose)[:3, :3]
    rays = -np.sin(_BEARINGS), np.full_like(_BEARINGS, slope), np.cos(_BEARINGS)
    return _BEARINGS[view.projection.pixels(*camera_from_level @ rays)[2]]
