"""How one camera is turned into views that look like a camera of training."""

from collections.abc import Iterator
from dataclasses import replace
from math import dist, radians, sqrt

import numpy as np

from bev_perception.arrays import Transform
from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.views.camera_field import CameraField
from bev_perception.bevdet.views.trained_rig import TrainedCamera, TrainedRig
from bev_perception.ops.images.crop import Crop
from bev_perception.ops.images.reprojection import Reprojection, Stretch
from bev_perception.sensors.frame import View
from bev_perception.sensors.transforms import camera_facing, heading

_LEAST_SKY = 0.2
"""The share of the input that stays above the principal point, where distant objects are."""
_MOST_SAMPLES = 6
_DRIFT = radians(1)
"""A plan holds while the camera's tilt and the share of its height change by less than this."""
_ROW_MARGIN = 4


def full_width(view: View, input_size: tuple[int, int]) -> Crop:
    """Return BEVDet's own crop, raised if it would leave too little above the horizon."""
    crop = Crop.bottom(view.image.size, input_size)
    highest = round(view.intrinsics[1, 2] * crop.scale[1] - _LEAST_SKY * input_size[1])
    return crop if crop.top <= highest else replace(crop, top=highest)


class ViewPlan:
    """It is made from one view, whose base is on the ground, and serves later ones like it."""

    def __init__(self, view: View, config: BevDetConfig) -> None:
        self._config, self._source = config, view.projection
        *self._up, self._height = view.base_from_camera[2].tolist()
        self._focal = float(view.intrinsics[1, 1])
        self.crop = Crop.bottom(view.image.size, config.input_size)
        if config.rig:
            self.crop = full_width(view, config.input_size)
        own = TrainedCamera.of(view, self.crop)
        # A model that names no rig is taken to know whatever camera it is given.
        self.rig = config.rig or TrainedRig(cameras=(own,))
        self.trained = self.rig.nearest(own)
        self._knee = self.trained.height / config.grid.radius
        self.calibration = (self.trained.intrinsics, np.eye(3))
        """The intrinsics and the input_from_image that a reprojected view is described by."""
        if not config.rig:
            self.calibration = view.intrinsics, self.crop.input_from_image
        self._alike = [
            each for each in self.rig.cameras if own.pixels_from(each) <= self.rig.tolerance
        ]

        self._fills_crop = view.projection.lens is None or self._lens_fills_crop(view)
        self.field = CameraField(view, self.trained, self.stretch(self._height), config.input_size)
        self.yaws = [0.0] if self.is_plain(view) or not config.rig else self.field.covering_yaws()
        self._samples = self._sample_counts()
        self._row_span = 0.0, 0.0  # Views have to be made to find it.
        self._row_span = self._rows_reached(view)

    @property
    def share_in_use(self) -> float:
        """Of the camera's horizontal field."""
        return self.field.share_covered_by(self.yaws)

    def holds_for(self, view: View) -> bool:
        return self._drift(view) < _DRIFT and view.projection is self._source

    def is_plain(self, view: View) -> bool:
        """Tell whether the camera's crop is all that it needs."""
        if view.mask is not None:
            return False
        return not self._config.rig or (self._fills_crop and self.is_like_trained(view))

    def is_like_trained(self, view: View) -> bool:
        *up, height = view.base_from_camera[2].tolist()
        return any(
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
        return Stretch(self._knee, height / self.trained.height, depth_scale)

    def reprojections(self, view: View) -> Iterator[tuple[Reprojection, Transform]]:
        """Yield each view, with the pose of the camera that it seems to come from."""
        x, y, height = view.base_from_camera[:3, 3].tolist()
        camera_from_base, stretch = view.base_from_camera[:3, :3].T, self.stretch(height)
        seeming_height = self.trained.height * stretch.depth_scale
        rows = self._rows_within(self._drift(view))
        for yaw in self.yaws:
            pose = camera_facing(heading(view.base_from_camera) + yaw, (x, y, seeming_height))
            camera_from_level = camera_from_base @ pose[:3, :3]
            reprojection = Reprojection(
                self._source,
                self._config.input_size,
                self.trained.level_from_pixel,
                stretch,
                camera_from_level,
                self._samples,
                rows,
                view.mask,
            )
            if not self.trained.is_level:
                pose[:3, :3] = pose[:3, :3] @ self.trained.level_from_camera
            yield reprojection, pose

    def _drift(self, view: View) -> float:
        """Return how far the camera has turned since the plan, plus the share that it has risen."""
        *up, height = view.base_from_camera[2].tolist()
        return dist(up, self._up) + abs(height / self._height - 1)

    def _rows_within(self, drift: float) -> tuple[int, int]:
        # Away from the axis, a turn moves a pixel farther than the focal length says.
        margin = _ROW_MARGIN + 3 * drift * self._focal
        (top, bottom), height = self._row_span, self._source.size[1]
        first = int(min(max(top - margin, 0), height - 1))
        return first, int(min(max(bottom + margin, first + 1), height))

    def _lens_fills_crop(self, view: View) -> bool:
        """Undistortion can leave black borders in a crop, which a network takes for objects."""
        (width, height), (fx, _, cx), (_, fy, cy) = view.image.size, *view.intrinsics[:2]
        top = max(self.crop.top / self.crop.scale[1], 0)
        columns, rows = np.meshgrid(np.linspace(0, width - 1, 5), np.linspace(top, height - 1, 5))
        x, y = (columns - cx) / fx, (rows - cy) / fy
        return bool(self._source.pixels(x, y, np.ones_like(x))[2].all())

    def _sample_counts(self) -> tuple[int, int]:
        """Return about one sample for each pixel of the image, so that fine detail cannot alias."""
        stretch = self.stretch(self._height)
        across = self._focal / self.trained.focal[0]
        down = across * max(stretch.height_ratio, 1) / stretch.depth_scale
        across, down = (min(max(round(each), 1), _MOST_SAMPLES) for each in (across, down))
        return across, down

    def _rows_reached(self, view: View) -> tuple[float, float]:
        """Return the first and the last row of the image that the views read."""
        width, height = self._config.input_size
        columns, rows = np.linspace(-1, width, 33)[None], np.linspace(-1, height, 9)[:, None]
        reached = np.array([each.sources(columns, rows)[1] for each, _ in self.reprojections(view)])
        return float(reached.min()), float(reached.max())
