"""Colour with aligned depth: the input of the pose pipeline."""

from dataclasses import dataclass

from bev_perception.arrays import Array, Transform
from bev_perception.errors import SetupError
from bev_perception.sensors.depth import Depth
from bev_perception.sensors.image import Image


@dataclass(frozen=True)
class RgbdFrame:
    stamp_ns: int
    frame_id: str
    colour: Image
    depth: Depth
    """Of the same view, at any resolution."""
    intrinsics: Array
    """Of the colour."""
    frame_from_optical: Transform | None = None
    """None if the frame is the optical one."""
    pinhole_pixels: Array | None = None
    """[row, column, xy]: where a pinhole camera would have seen each pixel, if elsewhere."""

    def __post_init__(self) -> None:
        (width, height), (columns, rows) = self.colour.size, self.depth.size
        if abs(columns * height / (rows * width) - 1) > 0.01:
            raise SetupError(
                f"the depth is {columns}x{rows} and the colour {width}x{height}, so they show "
                "different views: use depth that is aligned to the colour"
            )
