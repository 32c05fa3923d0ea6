"""How one camera's field is shared out among views that look like a camera of training."""

from dataclasses import replace
from math import atan, ceil, dist, radians, sqrt

import numpy as np

from bev_perception.arrays import Array, Transform
from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.trained_rig import TrainedCamera, TrainedRig
from bev_perception.ops.crop import Crop
from bev_perception.ops.reprojection import Reprojection, Stretch
from bev_perception.sensors.frame import View
from bev_perception.sensors.poses import BODY_FROM_OPTICAL, heading, level_camera, level_pose

_LEAST_SKY = 0.2
"""The share of the input that stays above the principal point, where distant objects are."""
_SPARE = 0.05
"""A field that is wider than its views by this share of one view does not get another."""
_BEARINGS = np.radians(np.arange(-180, 180, 0.25) + 0.125)
_NEARER = 0.03
"""A camera must see the ground at this much more slope than the edge of the grid has."""
_MOST_SAMPLES = 6
_DRIFT = radians(1)
"""A plan holds while the camera's tilt stays within this, and its height within this share."""


def full_width(view: View, config: BevDetConfig) -> Crop:
    """Return the crop that BEVDet makes of a camera of training."""
    crop = Crop.bottom(view.image.size, config.input_size)
    if config.rig is None:
        return crop
    highest = round(view.intrinsics[1, 2] * crop.scale[1] - _LEAST_SKY * config.input_size[1])
    return crop if crop.top <= highest else replace(crop, top=highest)


class ViewPlan:
    """It is made from one view, whose base is on the ground, and serves later ones like it."""

    def __init__(self, view: View, config: BevDetConfig) -> None:
        self._config, self._source = config, view.projection
        *self._up, self._height = view.base_from_camera[2].tolist()
        self.crop = full_width(view, config)
        own = TrainedCamera.of(view, self.crop)
        # A model that names no rig is taken to know whatever camera it is given.
        self.rig = config.rig or TrainedRig(cameras=(own,))
        self.trained = self.rig.nearest(own)
        self.calibration = (self.trained.intrinsics, np.eye(3))
        """The intrinsics and the input_from_image that a reprojected view is described by."""
        if not config.rig:
            self.calibration = view.intrinsics, self.crop.input_from_image
        self._alike = [
            each for each in self.rig.cameras if own.pixels_from(each) <= self.rig.tolerance
        ]

        self.sees_horizon, self.sees_ground, self.field = self._survey(view)
        """`field` holds the bearings of its right and left edge, leftward of its heading."""
        centre, focal = self.trained.principal_point[0], self.trained.focal[0]
        self._reach = atan((config.input_size[0] - centre) / focal), atan(centre / focal)
        self.yaws = [0.0] if self.is_plain(view) or not config.rig else self._spread()
        self._samples, self._rows = self._sample_counts(), (0, view.image.size[1])
        self._rows = self._rows_in_use(view)

    @property
    def share_in_use(self) -> float:
        """Of the camera's horizontal field."""
        right, left = self.field
        used = min(left, self.yaws[-1] + self._reach[1]) - max(right, self.yaws[0] - self._reach[0])
        return used / (left - right) if left > right else 0.0

    def holds_for(self, view: View) -> bool:
        *up, height = view.base_from_camera[2].tolist()
        steady = dist(up, self._up) < _DRIFT and abs(height - self._height) < _DRIFT * height
        return steady and view.projection is self._source

    def is_plain(self, view: View) -> bool:
        """Tell whether the camera is so like a trained one that its crop is all that it needs."""
        if view.mask is not None:
            return False
        *up, height = view.base_from_camera[2].tolist()
        return not self._config.rig or any(
            max(dist(up, each.up), abs(height / each.height - 1)) <= self.rig.tolerated_angle(each)
            for each in self._alike
        )

    def learned_height(self, height: float) -> float:
        """Return the nearest height that the model was trained at."""
        lowest, highest = self.rig.learned_heights(self.trained)
        return min(max(height, lowest), highest)

    def stretch(self, height: float) -> Stretch:
        # Beyond the heights of training, a stretch alone makes objects too tall or too flat for
        # their width. Scaling all distances takes over half of the difference.
        depth_scale = sqrt(height / self.learned_height(height))
        seeming = self.trained.height
        return Stretch(seeming / self._config.grid.radius, height / seeming, depth_scale)

    def reprojection(self, view: View, yaw: float) -> tuple[Reprojection, Transform]:
        """Return the view with that yaw, and the pose of the level camera that faces its way."""
        pose = view.base_from_camera
        x, y, height = pose[:3, 3].tolist()
        base_from_level = level_pose(heading(pose) + yaw, (x, y, height)) @ BODY_FROM_OPTICAL
        reprojection = Reprojection(
            self._source,
            self._config.input_size,
            self.trained.level_from_pixel,
            self.stretch(height),
            pose[:3, :3].T @ base_from_level[:3, :3],
            self._samples,
            self._rows,
            view.mask,
        )
        return reprojection, base_from_level

    def _survey(self, view: View) -> tuple[bool, bool, tuple[float, float]]:
        """Look all round at the horizon and at the ground below it, as far as a view holds them."""
        rows = np.array([0.1, 0.9]) * self._config.input_size[1]
        pixels = [np.full(2, self.trained.principal_point[0]), rows, np.ones(2)]
        _, down, ahead = self.trained.level_from_pixel @ pixels
        top, bottom = np.sort(down / ahead)
        stretch = self.stretch(self._height)
        far = np.clip(0, top, bottom)
        near = stretch.true_slope(np.minimum(max(top, stretch.knee) + _NEARER, bottom))
        pose = view.base_from_camera
        camera_from_level = pose[:3, :3].T @ level_camera(pose)[:3, :3]

        def seen(slope: float) -> Array:
            rays = -np.sin(_BEARINGS), np.full_like(_BEARINGS, slope), np.cos(_BEARINGS)
            return self._source.pixels(*camera_from_level @ rays)[2]

        horizon, ground = seen(far), seen(float(near))
        bearings = _BEARINGS[seen(float(far + near) / 2)]
        field = (float(bearings[0]), float(bearings[-1])) if len(bearings) else (0.0, 0.0)
        return bool(horizon.any()), bool(ground.any()), field

    def _spread(self) -> list[float]:
        """Return the yaws of as few views as cover the field, with their overlaps shared evenly."""
        (right, left), width = self.field, sum(self._reach)
        count = ceil((left - right) / width - _SPARE)
        if count <= 1:
            return [(left + right) / 2]
        step = min((left - right - width) / (count - 1), width)
        middle = (left - self._reach[1] + right + self._reach[0]) / 2
        return [middle + step * (index - (count - 1) / 2) for index in range(count)]

    def _sample_counts(self) -> tuple[int, int]:
        """Return about one sample for each pixel of the image, so that fine detail cannot alias."""
        stretch = self.stretch(self._height)
        across = self._source.intrinsics[0, 0] / self.trained.focal[0]
        down = across * max(stretch.height_ratio, 1) / stretch.depth_scale
        across, down = (min(max(round(each), 1), _MOST_SAMPLES) for each in (across, down))
        return across, down

    def _rows_in_use(self, view: View) -> tuple[int, int]:
        """Return the rows of the image that the views can reach while this plan holds."""
        width, height = self._config.input_size
        columns, rows = np.linspace(-1, width, 17)[None], np.linspace(-1, height, 9)[:, None]
        reached = np.array(
            [
                np.broadcast_arrays(*self.reprojection(view, yaw)[0].sources(columns, rows))[1]
                for yaw in self.yaws
            ]
        )
        # Away from the axis, a turn moves a pixel farther than the focal length says.
        image_height, margin = view.image.size[1], 3 * _DRIFT * self._source.intrinsics[1, 1] + 2
        first = int(np.clip(reached.min() - margin, 0, image_height - 1))
        return first, int(np.clip(reached.max() + margin, first + 1, image_height))
