"""How one camera is turned into views that look like a camera of training."""

from collections.abc import Iterator
from dataclasses import replace
from math import dist, radians, sqrt

import numpy as np

from bev_perception.arrays import Transform
from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.views.camera_field import CameraField
from bev_perception.bevdet.views.rig_fit import describe_misfit
from bev_perception.bevdet.views.trained_rig import TrainedCamera, TrainedRig
from bev_perception.ops.images.crop import Crop
from bev_perception.ops.images.reprojection import Reprojection, Stretch
from bev_perception.sensors.frame import View
from bev_perception.sensors.transforms import camera_facing, heading

_LEAST_SKY = 0.2
"""The share of the input that stays above the principal point, where distant objects are."""
_MOST_SAMPLES = 6
"""The most samples that are averaged for one pixel of a view, along each axis."""
_MOST_DRIFT = radians(1)
"""The change of a camera's tilt plus the share of its height at which its plan stops holding."""
_ROW_MARGIN = 4
"""The rows of an image that are uploaded above and below those that its views were seen to read."""
_DRIFT_MARGIN_FACTOR = 3
"""The most by which a turn is taken to move a pixel farther than the focal length says."""


def plan_views(view: View, config: BevDetConfig) -> "ViewPlan":
    """Plan a camera's views from one view of it, whose base is on the ground."""
    if not config.rig:
        return _RiglessPlan(view, config)
    return ViewPlan(view, config, config.rig, full_width(view, config.input_size))


def full_width(view: View, input_size: tuple[int, int]) -> Crop:
    """Return BEVDet's own crop, raised if it would leave too little above the horizon."""
    crop = Crop.bottom(view.image.size, input_size)
    principal_row = view.intrinsics[1, 2] * crop.scale[1]
    lowest_top = round(principal_row - _LEAST_SKY * input_size[1])
    if crop.top <= lowest_top:
        return crop
    return replace(crop, top=lowest_top)


class ViewPlan:
    """The way in which one camera is shown to the network. It serves later views like its first.

    A camera that is like a trained one is *plain*: it is only cropped. Any other is reprojected
    into as many views of the nearest trained camera as cover its field.
    """

    def __init__(self, view: View, config: BevDetConfig, rig: TrainedRig, crop: Crop) -> None:
        self._input_size = config.input_size
        self._rig = rig
        self._projection = view.projection
        *self._up, self._height = view.base_from_camera[2].tolist()
        self._focal = float(view.intrinsics[1, 1])

        self.crop = crop
        """The cut of a plain view."""
        cropped = TrainedCamera.of(view, crop)
        self._calibrated_alike = [
            trained for trained in rig.cameras if cropped.pixels_from(trained) <= rig.tolerance
        ]
        self._fills_crop = view.projection.lens is None or self._lens_fills_crop(view)

        self.trained = rig.nearest(cropped)
        """The camera that a reprojected view looks like."""
        self.calibration = self.trained.intrinsics, np.eye(3)
        """The intrinsics and the input_from_image that a reprojected view is described by."""
        self._grid_edge_slope = self.trained.height / config.grid.radius
        self.field = CameraField(view, self.trained, self._stretch(self._height), config.input_size)
        self.yaws = self._choose_yaws(view)
        """The direction of each view, in radians leftward of the camera's heading."""
        self._samples = self._sample_counts()
        self._row_span = 0.0, 0.0  # Views have to be made to find it.
        self._row_span = self._rows_reached(view)

    @property
    def share_in_use(self) -> float:
        """The share of the camera's horizontal field that its views cover."""
        return self.field.share_covered_by(self.yaws)

    def holds_for(self, view: View) -> bool:
        """Tell whether the camera has kept its calibration, and nearly its tilt and height."""
        return self._drift(view) < _MOST_DRIFT and view.projection is self._projection

    def misfit(self, view: View) -> str | None:
        """Say why the camera is outside the range that the model serves, if it is."""
        return describe_misfit(view, self.field, self._rig, self.trained)

    def is_plain(self, view: View) -> bool:
        """Tell whether the camera's crop is all that it needs."""
        return view.mask is None and self._fills_crop and self.is_like_trained(view)

    def is_like_trained(self, view: View) -> bool:
        """Tell whether the crop has the calibration, tilt and height of some trained camera."""
        *up, height = view.base_from_camera[2].tolist()
        for trained in self._calibrated_alike:
            tilt = dist(up, trained.up)
            rise = abs(height / trained.height - 1)
            if max(tilt, rise) <= self._rig.tolerated_angle(trained):
                return True
        return False

    def learned_height(self, height: float) -> float:
        """Return the nearest height that the model was trained at."""
        lowest, highest = self._rig.learned_heights(self.trained)
        return min(max(height, lowest), highest)

    def reprojections(self, view: View) -> Iterator[tuple[Reprojection, Transform]]:
        """Yield each view, with the pose of the camera that it seems to come from."""
        x, y, height = view.base_from_camera[:3, 3].tolist()
        camera_from_base = view.base_from_camera[:3, :3].T
        stretch = self._stretch(height)
        seeming_position = x, y, self.trained.height * stretch.depth_scale
        rows = self._rows_to_upload(self._drift(view))
        for yaw in self.yaws:
            pose = camera_facing(heading(view.base_from_camera) + yaw, seeming_position)
            reprojection = Reprojection(
                source=self._projection,
                size=self._input_size,
                level_from_pixel=self.trained.level_from_pixel,
                stretch=stretch,
                camera_from_level=camera_from_base @ pose[:3, :3],
                samples=self._samples,
                rows=rows,
                mask=view.mask,
            )
            if not self.trained.is_level:
                pose[:3, :3] = pose[:3, :3] @ self.trained.level_from_camera
            yield reprojection, pose

    def _choose_yaws(self, view: View) -> list[float]:
        if self.is_plain(view):
            return [0.0]
        return self.field.covering_yaws()

    def _stretch(self, height: float) -> Stretch:
        """Return the stretch that shows a camera at this height as the trained one."""
        # Beyond the heights of training, a stretch alone makes objects too tall or too flat for
        # their width. Scaling all distances takes over half of the difference.
        depth_scale = sqrt(height / self.learned_height(height))
        height_ratio = height / self.trained.height
        return Stretch(self._grid_edge_slope, height_ratio, depth_scale)

    def _drift(self, view: View) -> float:
        """Return how far the camera has turned since the plan, plus the share that it has risen."""
        *up, height = view.base_from_camera[2].tolist()
        return dist(up, self._up) + abs(height / self._height - 1)

    def _rows_to_upload(self, drift: float) -> tuple[int, int]:
        """Return the first row of the image that the views can read, and the row past the last."""
        # Away from the axis, a turn moves a pixel farther than the focal length says.
        margin = _ROW_MARGIN + _DRIFT_MARGIN_FACTOR * drift * self._focal
        top, bottom = self._row_span
        _, image_height = self._projection.size
        first = int(min(max(top - margin, 0), image_height - 1))
        end = int(min(max(bottom + margin, first + 1), image_height))
        return first, end

    def _lens_fills_crop(self, view: View) -> bool:
        """Tell whether undistortion leaves no black border, which a network takes for an object."""
        width, height = view.image.size
        (fx, _, cx), (_, fy, cy), _ = view.intrinsics
        top = max(self.crop.top / self.crop.scale[1], 0)
        columns, rows = np.meshgrid(np.linspace(0, width - 1, 5), np.linspace(top, height - 1, 5))
        x = (columns - cx) / fx
        y = (rows - cy) / fy
        _, _, seen = self._projection.pixels(x, y, np.ones_like(x))
        return bool(seen.all())

    def _sample_counts(self) -> tuple[int, int]:
        """Return about one sample for each pixel of the image, so that fine detail cannot alias."""
        stretch = self._stretch(self._height)
        pixels_across = self._focal / self.trained.focal[0]
        pixels_down = pixels_across * max(stretch.height_ratio, 1) / stretch.depth_scale
        return _samples_for(pixels_across), _samples_for(pixels_down)

    def _rows_reached(self, view: View) -> tuple[float, float]:
        """Return the first and the last row of the image that the views read."""
        width, height = self._input_size
        # A coarse lattice probes each view, to one pixel beyond its edges.
        columns = np.linspace(-1, width, 33)[None]
        rows = np.linspace(-1, height, 9)[:, None]
        reached = []
        for reprojection, _ in self.reprojections(view):
            _, image_rows, _ = reprojection.sources(columns, rows)
            reached.append(image_rows)
        return float(np.min(reached)), float(np.max(reached))


class _RiglessPlan(ViewPlan):
    """The plan for a model that names no rig, which is taken to know whatever camera it is given.

    Its one view is BEVDet's own crop. That is reprojected only to apply a mask.
    """

    def __init__(self, view: View, config: BevDetConfig) -> None:
        crop = Crop.bottom(view.image.size, config.input_size)
        rig = TrainedRig(cameras=(TrainedCamera.of(view, crop),))
        super().__init__(view, config, rig, crop)
        self.calibration = view.intrinsics, crop.input_from_image

    def misfit(self, view: View) -> None:
        return None

    def is_plain(self, view: View) -> bool:
        return view.mask is None

    def _choose_yaws(self, view: View) -> list[float]:
        return [0.0]


def _samples_for(pixels: float) -> int:
    """Return how many samples to take of that many pixels of the image."""
    return min(max(round(pixels), 1), _MOST_SAMPLES)
