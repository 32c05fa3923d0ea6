"""What can be chosen of a simulated drive."""

from math import pi, radians, tan
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from bev_perception.arrays import Array, Transform
from bev_perception.sensors.transforms import BODY_FROM_OPTICAL, level_pose, tilted_pose
from bev_perception.validation import Record

_SIX_CAMERAS = "front", "front_left", "back_left", "back", "back_right", "front_right"
_WIDEST_PINHOLE = 130
_Listed = BeforeValidator(lambda given: [given] if isinstance(given, int | float) else given)
_Pitches = Annotated[tuple[Annotated[float, Field(ge=-50, le=50)], ...], _Listed]
_Rolls = Annotated[tuple[Annotated[float, Field(ge=-360, le=360)], ...], _Listed]


class DriveSettings(Record):
    """Angles are in degrees. The defaults are six level cameras on a body that never tilts."""

    seed: int = Field(default=0, ge=0)
    seconds: float = Field(default=12, gt=0, le=120)
    speed: float | None = Field(default=None, ge=0, le=20)
    """Of the vehicle, in m/s. By default it keeps changing."""
    turn_radius: float | None = Field(default=None, ge=25)
    """Of a road that bends only left, in metres. By default it winds."""
    body_pitch: float = Field(default=0, ge=-5, le=5)
    """By how much the vehicle's nose is always lowered."""
    sway: float = Field(default=0, ge=0, le=1)
    """By how much the body pitches and rolls for each m/s² of braking and turning."""

    rate: float = Field(default=10, ge=0.1, le=100)
    rig: str = ""
    """A bag whose cameras take the place of those that the settings below describe."""
    cameras: int = Field(default=6, ge=1, le=16)
    width: int = Field(default=640, ge=64, le=4096)
    height: int = Field(default=360, ge=64, le=4096)
    field_of_view: float = Field(default=68, ge=20, le=220)
    """Horizontal."""
    fisheye: bool = False
    camera_height: float = Field(default=1.8, ge=0.3, le=5)
    distortion: float = Field(default=0, ge=-0.3, le=0.3)
    """The first radial coefficient of the lens."""
    pitch: _Pitches = (0.0,)
    """Downward, for all cameras or for each."""
    roll: _Rolls = (0.0,)
    """About the optical axis, for all cameras or for each."""
    pitch_error: float = Field(default=0, ge=-10, le=10)
    """By how much each camera looks farther down than TF says."""

    @model_validator(mode="after")
    def _fit_together(self) -> "DriveSettings":
        if self.field_of_view > _WIDEST_PINHOLE and not self.fisheye:
            raise ValueError(f"a field_of_view above {_WIDEST_PINHOLE} needs fisheye")
        for name, angles in (("pitch", self.pitch), ("roll", self.roll)):
            if len(angles) not in (1, self.cameras):
                raise ValueError(f"give one {name}, or one for each of the {self.cameras} cameras")
        return self

    @property
    def camera_names(self) -> list[str]:
        places = _SIX_CAMERAS if self.cameras == len(_SIX_CAMERAS) else range(self.cameras)
        return [f"cam_{place}" for place in places]

    @property
    def intrinsics(self) -> Array:
        half = radians(self.field_of_view) / 2
        focal = self.width / 2 / (half if self.fisheye else tan(half))
        return np.array(
            [[focal, 0, (self.width - 1) / 2], [0, focal, (self.height - 1) / 2], [0, 0, 1]]
        )

    @property
    def distortion_coefficients(self) -> tuple[float, ...]:
        # The second term keeps a barrel from folding back on itself.
        return self.distortion, self.distortion**2, *(0,) * (2 if self.fisheye else 3)

    def base_from_camera(self, camera: int) -> Transform:
        yaw = 2 * pi * camera / self.cameras
        position = 0.8 * np.cos(yaw), 0.5 * np.sin(yaw), self.camera_height
        pitch, roll = (radians(each[camera % len(each)]) for each in (self.pitch, self.roll))
        return level_pose(yaw, position) @ tilted_pose(pitch, roll) @ BODY_FROM_OPTICAL

    def exposure_delay(self, camera: int, cameras: int) -> float:
        """Seconds after the first camera. One sweep takes 40 ms, or less at high rates."""
        return min(0.048, 0.5 / self.rate) * camera / cameras
