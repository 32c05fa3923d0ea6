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

_LOWEST, _HIGHEST = 0.75, 1.4
"""The heights to which a stretched view carries a model, as multiples of that of its training."""
_SPARE_SHARE, _SPARE_METRES = 0.05, 0.05
"""How far a model that records its heights is carried beyond them, as by a load or by braking.

Such a model has learned to find pitch errors from the horizon, which stretching moves.
"""
_COARSEST = 0.45
"""The least focal length that a model reads untrained, as a share of that of its input."""


@dataclass(frozen=True)
class TrainedCamera:
    focal: tuple[PositiveFloat, PositiveFloat]
    """In pixels of the network's input, as is the principal point."""
    principal_point: tuple[float, float]
    height: float
    up: tuple[float, float, float] = (0, -1, 0)
    """In the optical frame."""

    def __post_init__(self) -> None:
        # A model that was trained without its base's height can name cameras on the ground.
        object.__setattr__(self, "height", max(self.height, 0.01))

    @classmethod
    def of(cls, view: View, crop: Crop) -> "TrainedCamera":
        (fx, _, cx), (_, fy, cy), _ = (crop.input_from_image @ view.intrinsics).tolist()
        x, y, z, height = view.base_from_camera[2].tolist()
        return cls((fx, fy), (cx, cy), height, (x, y, z))

    @cached_property
    def intrinsics(self) -> Array:
        (fx, fy), (cx, cy) = self.focal, self.principal_point
        return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])

    @property
    def is_level(self) -> bool:
        return self.up == (0, -1, 0)

    @cached_property
    def level_from_camera(self) -> Array:
        """The rotation to the upright, level camera that has the same heading."""
        down = np.negative(self.up) / np.linalg.norm(self.up)
        right = np.cross(down, (0, 0, 1))
        right /= np.linalg.norm(right)
        return np.array([right, down, np.cross(right, down)])

    @cached_property
    def level_from_pixel(self) -> Array:
        return self.level_from_camera @ np.linalg.inv(self.intrinsics)

    def pixels_from(self, other: "TrainedCamera") -> float:
        own, others = self.focal + self.principal_point, other.focal + other.principal_point
        return max(abs(a - b) for a, b in zip(own, others, strict=True))

    def unlikeness(self, other: "TrainedCamera") -> float:
        """Sum the differences that cost a view its pixels. Roll costs few, so it does not count."""
        pitches = [asin(np.clip(camera.up[2], -1, 1)) for camera in (self, other)]
        focal_ratio, height_ratio = self.focal[0] / other.focal[0], self.height / other.height
        return abs(log(focal_ratio)) + abs(log(height_ratio)) + 3 * abs(pitches[0] - pitches[1])


class TrainedRig(Record):
    cameras: tuple[TrainedCamera, ...] = Field(min_length=1)
    tolerance: PositiveFloat = 1.0
    """Pixels by which training's cameras differed from these, in calibration or by their tilt."""
    heights: tuple[PositiveFloat, PositiveFloat] | None = None
    """The lowest and the highest real camera of training. None means those of `cameras`."""
    least_focal: PositiveFloat | None = None
    """The shortest focal length of training, in pixels of the real images."""

    def nearest(self, camera: TrainedCamera) -> TrainedCamera:
        return min(self.cameras, key=camera.unlikeness)

    def tolerated_angle(self, trained: TrainedCamera) -> float:
        """Return the tilt in radians, and the share of its height, by which a camera may differ."""
        return self.tolerance / trained.focal[1]

    def learned_heights(self, trained: TrainedCamera) -> tuple[float, float]:
        return self.heights or (trained.height, trained.height)

    def served_heights(self, trained: TrainedCamera) -> tuple[float, float]:
        if not self.heights:
            return _LOWEST * trained.height, _HIGHEST * trained.height
        lowest, highest = self.heights
        return (
            lowest * (1 - _SPARE_SHARE) - _SPARE_METRES,
            highest * (1 + _SPARE_SHARE) + _SPARE_METRES,
        )

    def served_focal(self, trained: TrainedCamera) -> float:
        """Return the least focal length that a real camera may have, in its own pixels."""
        return min(_COARSEST * trained.focal[0], self.least_focal or np.inf)


NUSCENES_RIG = TrainedRig(
    cameras=tuple(TrainedCamera((focal, focal), (360, 70), 1.54) for focal in (556, 353)),
    tolerance=25,
)
