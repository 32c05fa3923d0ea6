"""The settings of a simulated drive: its vehicle, its road and its cameras."""

from math import pi, radians, tan
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from bev_perception.arrays import Array, Transform
from bev_perception.sensors.transforms import BODY_FROM_OPTICAL, level_pose, tilted_pose
from bev_perception.validation import Record

_SIX_CAMERA_PLACES = "front", "front_left", "back_left", "back", "back_right", "front_right"
_WIDEST_PINHOLE_DEGREES = 130
# The cameras stand on an ellipse around the vehicle's origin. These are its half axes, in metres.
_RING_HALF_LENGTH = 0.8
_RING_HALF_WIDTH = 0.5
_LONGEST_ROUND_SECONDS = 0.048
"""The time that is divided among the exposures of one set. Six cameras then span 40 ms."""


def _as_list(given: object) -> object:
    """Take a single number as a list of one."""
    return [given] if isinstance(given, int | float) else given


_Pitches = Annotated[tuple[Annotated[float, Field(ge=-50, le=50)], ...], BeforeValidator(_as_list)]
_Rolls = Annotated[tuple[Annotated[float, Field(ge=-360, le=360)], ...], BeforeValidator(_as_list)]


class DriveSettings(Record):
    """The settings of a simulated drive.

    Angles are in degrees. The defaults are six level cameras on a body that never tilts.
    """

    seed: int = Field(
        default=0,
        ge=0,
        description="The road, the traffic and the light all follow from this random seed.",
    )
    seconds: float = Field(default=12, gt=0, le=120, description="A drive lasts this many seconds.")
    speed: float | None = Field(
        default=None,
        ge=0,
        le=20,
        description="The vehicle holds this speed, in m/s. By default its speed keeps changing.",
    )
    turn_radius: float | None = Field(
        default=None,
        ge=25,
        description="The road bends only left, with this radius in metres. By default it winds.",
    )
    body_pitch: float = Field(
        default=0,
        ge=-5,
        le=5,
        description="The vehicle's nose is always lowered by this many degrees.",
    )
    sway: float = Field(
        default=0,
        ge=0,
        le=1,
        description="The vehicle's body pitches and rolls by this many degrees for each m/s² of "
        "braking and turning.",
    )

    rate: float = Field(
        default=10,
        ge=0.1,
        le=100,
        description="The cameras take this many sets of images a second.",
    )
    rig: str = Field(
        default="",
        description="The cameras of the bag at this path take the place of those that cameras, "
        "width, height, field_of_view, fisheye, camera_height, distortion, pitch and roll "
        "describe. By default no bag is read.",
    )
    cameras: int = Field(
        default=6,
        ge=1,
        le=16,
        description="This many cameras are evenly spaced around the vehicle. The first looks "
        "forward, and the others follow counter-clockwise.",
    )
    width: int = Field(
        default=640, ge=64, le=4096, description="Each image is this many pixels wide."
    )
    height: int = Field(
        default=360, ge=64, le=4096, description="Each image is this many pixels high."
    )
    field_of_view: float = Field(
        default=68,
        ge=20,
        le=220,
        description="Each camera has this horizontal field of view, in degrees, before any "
        f"distortion. More than {_WIDEST_PINHOLE_DEGREES} needs fisheye.",
    )
    fisheye: bool = Field(
        default=False,
        description="If this is true, the cameras have equidistant fisheye lenses in place of "
        "pinhole lenses.",
    )
    camera_height: float = Field(
        default=1.8,
        ge=0.3,
        le=5,
        description="The cameras are mounted this many metres above the ground.",
    )
    distortion: float = Field(
        default=0,
        ge=-0.3,
        le=0.3,
        description="Each lens has this first radial distortion coefficient, k1. The second "
        "coefficient is its square.",
    )
    pitch: _Pitches = Field(
        default=(0.0,),
        description="The cameras look down by this many degrees. Give one angle for all cameras, "
        "or one for each.",
    )
    roll: _Rolls = Field(
        default=(0.0,),
        description="The cameras are turned about their optical axes by this many degrees. Give "
        "one angle for all cameras, or one for each.",
    )
    pitch_error: float = Field(
        default=0,
        ge=-10,
        le=10,
        description="Each camera looks this many degrees farther down than TF says.",
    )

    @model_validator(mode="after")
    def _fit_together(self) -> "DriveSettings":
        if self.field_of_view > _WIDEST_PINHOLE_DEGREES and not self.fisheye:
            raise ValueError(f"a field_of_view above {_WIDEST_PINHOLE_DEGREES} needs fisheye")
        for name, angles in (("pitch", self.pitch), ("roll", self.roll)):
            if len(angles) not in (1, self.cameras):
                raise ValueError(f"give one {name}, or one for each of the {self.cameras} cameras")
        return self

    @property
    def camera_names(self) -> list[str]:
        """The cameras' names. Six are named after their places, and any other count is numbered."""
        if self.cameras == len(_SIX_CAMERA_PLACES):
            return [f"cam_{place}" for place in _SIX_CAMERA_PLACES]
        return [f"cam_{number}" for number in range(self.cameras)]

    @property
    def intrinsics(self) -> Array:
        """The 3 x 3 camera matrix that all cameras share."""
        half_angle = radians(self.field_of_view) / 2
        half_width_in_focal_lengths = half_angle if self.fisheye else tan(half_angle)
        focal = self.width / 2 / half_width_in_focal_lengths
        centre_x = (self.width - 1) / 2
        centre_y = (self.height - 1) / 2
        return np.array([[focal, 0, centre_x], [0, focal, centre_y], [0, 0, 1]])

    @property
    def distortion_coefficients(self) -> tuple[float, ...]:
        """The lens's coefficients in OpenCV's order: four for a fisheye, and otherwise five."""
        k1 = self.distortion
        k2 = k1**2  # This term keeps a barrel from folding back on itself.
        if self.fisheye:
            return k1, k2, 0, 0
        return k1, k2, 0, 0, 0

    def base_from_camera(self, camera: int) -> Transform:
        """Return the pose of a camera's optical frame on the vehicle."""
        yaw = 2 * pi * camera / self.cameras
        x = _RING_HALF_LENGTH * np.cos(yaw)
        y = _RING_HALF_WIDTH * np.sin(yaw)
        # A single angle serves every camera.
        pitch = radians(self.pitch[camera % len(self.pitch)])
        roll = radians(self.roll[camera % len(self.roll)])
        base_from_level = level_pose(yaw, (x, y, self.camera_height))
        return base_from_level @ tilted_pose(pitch, roll) @ BODY_FROM_OPTICAL

    def exposure_delay(self, camera: int, cameras: int) -> float:
        """Return the seconds from the first camera's exposure to this camera's.

        The cameras take turns. At high rates, their round shrinks to half of a period.
        """
        round_seconds = min(_LONGEST_ROUND_SECONDS, 0.5 / self.rate)
        return round_seconds * camera / cameras
