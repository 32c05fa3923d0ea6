"""Colour with aligned depth: the input of the pose pipeline."""

from dataclasses import dataclass

from bev_perception.arrays import Array, Transform
from bev_perception.errors import SetupError
from bev_perception.sensors.depth import Depth
from bev_perception.sensors.image import Image

_ASPECT_TOLERANCE = 0.01
"""The share by which the aspect ratios of the colour and the depth may differ."""


@dataclass(frozen=True)
class RgbdFrame:
    """A colour image and a depth image of the same view, with their calibration.

    Images whose aspect ratios differ by more than 1% cannot be aligned, and raise `SetupError`.
    """

    stamp_ns: int
    """The time of the exposure, in nanoseconds."""
    frame_id: str
    """The name of the TF frame in which poses are given."""
    colour: Image
    depth: Depth
    """The depth of the view that `colour` shows, at any resolution."""
    intrinsics: Array
    """The 3x3 camera matrix, in pixels of the colour image."""
    frame_from_optical: Transform | None = None
    """The pose of the camera's optical frame in `frame_id`, or None if they are the same."""
    pinhole_pixels: Array | None = None
    """The places [row, column, xy] at which a pinhole camera would have seen each pixel.

    It is given for a cloud whose points do not lie on the rays of `intrinsics`.
    """

    def __post_init__(self) -> None:
        colour_width, colour_height = self.colour.size
        depth_width, depth_height = self.depth.size
        relative_aspect = depth_width * colour_height / (depth_height * colour_width)
        if abs(relative_aspect - 1) > _ASPECT_TOLERANCE:
            raise SetupError(
                f"the depth is {depth_width}x{depth_height} and the colour "
                f"{colour_width}x{colour_height}, so they show different views: "
                "use depth that is aligned to the colour, or publish its own CameraInfo beside it"
            )
