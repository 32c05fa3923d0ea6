"""One image from each camera, placed in space: the input of a pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass

from bev_perception.arrays import Array, Transform
from bev_perception.sensors.image import Image


@dataclass(frozen=True)
class View:
    image: Image
    intrinsics: Array
    base_from_camera: Transform
    """From the optical frame at this camera's exposure to the base at the frame's stamp."""


@dataclass(frozen=True)
class Frame:
    stamp_ns: int
    """The earliest exposure."""
    frame_id: str
    views: Sequence[View]
    odom_from_base: Transform | None
    """None if the vehicle's pose is unknown."""
