"""The cameras that a model was trained with, and the range of cameras that it serves.

A model reads depth from apparent size and from the ground's place in the picture. So each real
camera is shown to it as one of these.
"""

from dataclasses import dataclass
from functools import cached_property
from math import asin, log

import numpy as np
from pydantic import Field, PositiveFloat

from bev_perception.arrays import Array
from bev_perception.ops.images.crop import Crop
from bev_perception.sensors.frame import View
from bev_perception.validation import Record

_STRETCHED_HEIGHTS = 0.75, 1.4
"""The heights to which a stretched view carries a model, as multiples of that of its training."""
_SPARE_SHARE = 0.05
"""The share by which a model that records its heights is carried beyond them.

It allows for a load or for braking. It is small because such a model has learned to find pitch
errors from the horizon, which stretching moves.
"""
_SPARE_METRES = 0.05
"""The further metres by which such a model is carried beyond its heights."""
_LEAST_FOCAL_SHARE = 0.45
"""The least focal length that a model reads untrained, as a share of that of its input."""
_LEAST_HEIGHT = 0.01
"""The height, in metres, that a trained camera on or under the ground is taken to have."""
_PITCH_WEIGHT = 3
"""The unlikeness of one radian of pitch, beside the logarithms of the other ratios."""
_LEVEL_UP = 0, -1, 0
"""The upward direction in the optical frame of an upright, level camera."""


@dataclass(frozen=True)
class TrainedCamera:
    """A pinhole camera as the network saw it in training, in pixels of the network's input."""

    focal: tuple[PositiveFloat, PositiveFloat]
    principal_point: tuple[float, float]
    height: float
    """The height above the ground, in metres."""
    up: tuple[float, float, float] = _LEVEL_UP
    """The upward direction, in the optical frame."""

    def __post_init__(self) -> None:
        # A model that was trained without its base's height can name cameras on the ground.
        object.__setattr__(self, "height", max(self.height, _LEAST_HEIGHT))

    @classmethod
    def of(cls, view: View, crop: Crop) -> "TrainedCamera":
        """Describe a real camera as the network sees it through a crop."""
        intrinsics = crop.input_from_image @ view.intrinsics
        (fx, _, cx), (_, fy, cy), _ = intrinsics.tolist()
        up_x, up_y, up_z, height = view.base_from_camera[2].tolist()
        return cls((fx, fy), (cx, cy), height, (up_x, up_y, up_z))

    @cached_property
    def intrinsics(self) -> Array:
        fx, fy = self.focal
        cx, cy = self.principal_point
        return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])

    @property
    def is_level(self) -> bool:
        return self.up == _LEVEL_UP

    @property
    def elevation(self) -> float:
        """The angle of the optical axis above the horizon, in radians."""
        return asin(np.clip(self.up[2], -1, 1))

    @cached_property
    def level_from_camera(self) -> Array:
        """The rotation to the upright, level camera that has the same heading."""
        down = np.negative(self.up) / np.linalg.norm(self.up)
        right = np.cross(down, (0, 0, 1))
        right /= np.linalg.norm(right)
        ahead = np.cross(right, down)
        return np.array([right, down, ahead])

    @cached_property
    def level_from_pixel(self) -> Array:
        """The 3x3 map from (column, row, 1) to a ray of that level camera."""
        return self.level_from_camera @ np.linalg.inv(self.intrinsics)

    def pixels_from(self, other: "TrainedCamera") -> float:
        """Return the largest difference from the other's focal lengths and principal point."""
        ours = *self.focal, *self.principal_point
        theirs = *other.focal, *other.principal_point
        return max(abs(a - b) for a, b in zip(ours, theirs, strict=True))

    def unlikeness(self, other: "TrainedCamera") -> float:
        """Sum the differences that cost a view its pixels. Roll costs few, so it does not count."""
        in_focal = abs(log(self.focal[0] / other.focal[0]))
        in_height = abs(log(self.height / other.height))
        in_pitch = abs(self.elevation - other.elevation)
        return in_focal + in_height + _PITCH_WEIGHT * in_pitch


class TrainedRig(Record):
    """The cameras that a model knows, and the range of the real cameras of its training."""

    cameras: tuple[TrainedCamera, ...] = Field(min_length=1)
    tolerance: PositiveFloat = 1.0
    """The pixels by which training's cameras differed from these, in calibration or by tilt."""
    heights: tuple[PositiveFloat, PositiveFloat] | None = None
    """The lowest and the highest real camera of training. None means those of `cameras`."""
    least_focal: PositiveFloat | None = None
    """The shortest focal length of training, in pixels of the real images."""

    def nearest(self, camera: TrainedCamera) -> TrainedCamera:
        """Return the trained camera that is most like this one."""
        return min(self.cameras, key=camera.unlikeness)

    def tolerated_angle(self, trained: TrainedCamera) -> float:
        """Return the tilt in radians, and the share of its height, by which a camera may differ."""
        return self.tolerance / trained.focal[1]

    def learned_heights(self, trained: TrainedCamera) -> tuple[float, float]:
        """Return the lowest and the highest real camera that training showed as this one."""
        return self.heights or (trained.height, trained.height)

    def served_heights(self, trained: TrainedCamera) -> tuple[float, float]:
        """Return the least and the greatest height that a real camera may have."""
        if not self.heights:
            least_ratio, greatest_ratio = _STRETCHED_HEIGHTS
            return least_ratio * trained.height, greatest_ratio * trained.height
        lowest, highest = self.heights
        return (
            lowest * (1 - _SPARE_SHARE) - _SPARE_METRES,
            highest * (1 + _SPARE_SHARE) + _SPARE_METRES,
        )

    def served_focal(self, trained: TrainedCamera) -> float:
        """Return the least focal length that a real camera may have, in its own pixels."""
        untrained = _LEAST_FOCAL_SHARE * trained.focal[0]
        if self.least_focal is None:
            return untrained
        return min(untrained, self.least_focal)


NUSCENES_RIG = TrainedRig(
    cameras=(
        TrainedCamera(focal=(556, 556), principal_point=(360, 70), height=1.54),
        TrainedCamera(focal=(353, 353), principal_point=(360, 70), height=1.54),
    ),
    tolerance=25,
)
"""The rig of the official checkpoints, which has a narrow and a wide kind of camera."""
