"""The cameras that a model was trained with.

It reads depth from apparent size and from the ground's place in the picture, so other cameras give
it wrong distances.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from math import acos, degrees, log
from statistics import median

import numpy as np
from pydantic import PositiveFloat

from bev_perception.ops.crop import Crop
from bev_perception.sensors.frame import View
from bev_perception.validation import Record

_HEIGHT_TOLERANCE = 0.1
_FOCAL_TOLERANCE = log(1.2)
_TILT_DEGREES = 4


@dataclass(frozen=True)
class TrainedCamera:
    focal: tuple[PositiveFloat, PositiveFloat]
    """In pixels of the network's input, as is the principal point."""
    principal_point: tuple[float, float]
    height: float
    up: tuple[float, float, float] = (0, -1, 0)
    """In the optical frame."""

    @classmethod
    def of(cls, view: View, crop: Crop) -> "TrainedCamera":
        (fx, _, cx), (_, fy, cy), _ = (crop.input_from_image @ view.intrinsics).tolist()
        x, y, z, height = view.base_from_camera[2].tolist()
        return cls((fx, fy), (cx, cy), height, (x, y, z))

    def pixels_from(self, other: "TrainedCamera") -> float:
        own, others = self.focal + self.principal_point, other.focal + other.principal_point
        return max(abs(a - b) for a, b in zip(own, others, strict=True))

    def degrees_from(self, other: "TrainedCamera") -> float:
        return degrees(acos(np.clip(np.dot(self.up, other.up), -1, 1)))


class TrainedRig(Record):
    cameras: tuple[TrainedCamera, ...] = ()
    """Empty while training."""
    tolerance: PositiveFloat = 1.0
    """Pixels by which training's cameras differed from these."""

    @classmethod
    def of(cls, cameras: Iterable[TrainedCamera]) -> "TrainedRig":
        distinct: list[TrainedCamera] = []
        for camera in cameras:
            if not any(
                camera.pixels_from(known) < 0.5
                and camera.degrees_from(known) < 1
                and abs(camera.height - known.height) < 0.05
                for known in distinct
            ):
                distinct.append(camera)
        return cls(cameras=tuple(distinct))

    def nearest_in_focal(self, camera: TrainedCamera) -> TrainedCamera:
        return min(self.cameras, key=lambda known: abs(log(known.focal[0] / camera.focal[0])))

    def height_shortfall(self, heights: Iterable[float]) -> float:
        """By how much such cameras are too low, or zero if they are like the trained ones."""
        height = median(heights)
        if self._knows_height(height):
            return 0.0
        return median(known.height for known in self.cameras) - height

    def differences(self, camera: TrainedCamera) -> list[str]:
        """How a camera, seen at its full width, is far from all of these."""
        found, nearest = [], self.nearest_in_focal(camera)
        if abs(log(ratio := camera.focal[0] / nearest.focal[0])) > _FOCAL_TOLERANCE:
            found.append(
                f"is so wide that only {ratio:.0%} of its width is used"
                if ratio < 1
                else f"is so narrow that it fills only {1 / ratio:.0%} of the network's width"
            )
        if not self._knows_height(camera.height):
            found.append(f"is {camera.height:.2f} m high, not {nearest.height:.2f} m")
        if (tilt := min(map(camera.degrees_from, self.cameras))) > _TILT_DEGREES:
            found.append(f"is pitched or rolled by another {tilt:.0f}°")
        return found

    def _knows_height(self, height: float) -> bool:
        return any(
            abs(height - known.height) <= _HEIGHT_TOLERANCE * max(known.height, 1)
            for known in self.cameras
        )


NUSCENES_RIG = TrainedRig(
    cameras=tuple(TrainedCamera((focal, focal), (360, 70), 1.54) for focal in (556, 353)),
    tolerance=25,
)
