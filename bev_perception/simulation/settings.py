"""What can be chosen of a simulated drive."""

from math import pi, radians, tan

import numpy as np
from pydantic import Field

from bev_perception.arrays import Array, Transform
from bev_perception.sensors.poses import BODY_FROM_OPTICAL, level_pose
from bev_perception.validation import Record

_SIX_CAMERAS = "front", "front_left", "back_left", "back", "back_right", "front_right"


class DriveSettings(Record):
    """The defaults are the rig that the demo model knows."""

    seed: int = Field(default=0, ge=0)
    seconds: float = Field(default=12, gt=0, le=120)
    speed: float | None = Field(default=None, ge=0, le=20)
    """Of the vehicle, in m/s. By default it keeps changing."""
    turn_radius: float | None = Field(default=None, ge=25)
    """Of a road that bends only left, in metres. By default it winds."""

    rate: float = Field(default=10, ge=0.1, le=100)
    cameras: int = Field(default=6, ge=1, le=16)
    width: int = Field(default=640, ge=64, le=4096)
    height: int = Field(default=360, ge=64, le=4096)
    field_of_view: float = Field(default=68, ge=20, le=130)
    """Horizontal, in degrees."""
    camera_height: float = Field(default=1.8, ge=0.3, le=5)
    distortion: float = Field(default=0, ge=-0.3, le=0.3)
    """The first radial coefficient of plumb_bob."""

    @property
    def camera_names(self) -> list[str]:
        places = _SIX_CAMERAS if self.cameras == len(_SIX_CAMERAS) else range(self.cameras)
        return [f"cam_{place}" for place in places]

    @property
    def intrinsics(self) -> Array:
        focal = self.width / 2 / tan(radians(self.field_of_view) / 2)
        return np.array(
            [[focal, 0, (self.width - 1) / 2], [0, focal, (self.height - 1) / 2], [0, 0, 1]]
        )

    @property
    def distortion_coefficients(self) -> tuple[float, ...]:
        # The second term keeps a barrel from folding back on itself.
        return self.distortion, self.distortion**2, 0, 0, 0

    def base_from_camera(self, camera: int) -> Transform:
        yaw = 2 * pi * camera / self.cameras
        position = 0.8 * np.cos(yaw), 0.5 * np.sin(yaw), self.camera_height
        return level_pose(yaw, position) @ BODY_FROM_OPTICAL

    def exposure_delay(self, camera: int) -> float:
        """Seconds after the first camera. One sweep takes 40 ms, or less at high rates."""
        return min(0.048, 0.5 / self.rate) * camera / self.cameras
