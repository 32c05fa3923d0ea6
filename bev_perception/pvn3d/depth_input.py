"""The part of the estimator's inputs from which the point cloud is made."""

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.program import Program
from bev_perception.ops.images.crop import Crop
from bev_perception.pvn3d.framing import Size, from_centre, resampled
from bev_perception.sensors.depth import RawDepth
from bev_perception.sensors.image import DistortedImage
from bev_perception.sensors.rgbd import RgbdFrame


class DepthInput:
    """The buffers that `back_project` takes. A smaller frame fills their top left corner."""

    def __init__(self, program: Program, size: Size) -> None:
        width, height = size
        self.metres = program.input((1, height, width), np.float32)
        self.focal = program.input((1, 2), np.float32)
        self.from_centre = program.zeros((1, height, width, 2), np.float32)
        self._loaded_table: Array | None = None

    def load(self, depth: RawDepth, table: Array, intrinsics: Array) -> None:
        """Set the buffers for the next run, from resampled depth and its `pixel_table`."""
        values, units_per_metre = depth
        rows, columns = values.shape
        metres = self.metres.host[0]
        # Tables are cached, so the same object means that neither size nor calibration has changed.
        if table is not self._loaded_table:
            self._loaded_table = table
            metres[:] = 0
            margins = (0, metres.shape[0] - rows), (0, metres.shape[1] - columns), (0, 0)
            Program.write(self.from_centre, np.pad(table, margins))
        np.divide(values, np.float32(units_per_metre), out=metres[:rows, :columns])
        self.focal.host[:] = intrinsics.diagonal()[:2]


def pixel_table(frame: RgbdFrame, crop: Crop, depth_size: Size) -> Array:
    """Return the place of each resampled depth in a pinhole picture, less the principal point."""
    principal_point = tuple(frame.intrinsics[:2, 2])
    if frame.pinhole_pixels is not None:
        pixels = resampled(frame.pinhole_pixels, crop.resized_size)
        return pixels - np.array(principal_point, np.float32)
    lens = frame.colour.lens if isinstance(frame.colour, DistortedImage) else None
    return from_centre(crop, depth_size, principal_point, lens)
