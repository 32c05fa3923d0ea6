"""The host's side of reproject.cu: the records that describe views to it, and its launch."""

from math import ceil
from struct import Struct

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.program import Buffer, Program
from bev_perception.ops.images.reprojection import Reprojection

_VIEW = Struct("15q43f4x")
"""The layout of `View` in reproject.cu: 15 integers of 64 bits, 43 floats, and padding."""
VIEW_FIELDS = _VIEW.size // np.dtype(np.int64).itemsize
"""The number of 64-bit words in a `View`."""

_BLOCK_COLUMNS = 32
_BLOCK_ROWS = 4


def view_record(image_fields: list[int], view: Reprojection) -> Array:
    """Return a `View` as 64-bit words. `image_fields` are what `DeviceImage.finish` gave."""
    source = view.source
    packed = _VIEW.pack(
        *image_fields,
        *source.size,
        source.equidistant,
        *view.samples,
        *view.level_from_pixel.ravel().tolist(),
        *view.camera_from_level.ravel().tolist(),
        *view.stretch,
        *source.pixel_from_bent.ravel().tolist(),
        *source.coefficients,
        source.widest_cosine,
    )
    return np.frombuffer(packed, np.int64)


def add_reproject_kernel(
    program: Program, views: Buffer, mean_and_std: Array, output: Buffer
) -> None:
    """Add the kernel of reproject.cu. It writes only the places whose record names an image."""
    places, height, width, _ = output.shape
    statistics = program.constant(mean_and_std)
    kernels = program.kernels("reproject")
    blocks = ceil(width / _BLOCK_COLUMNS), ceil(height / _BLOCK_ROWS), places
    threads = _BLOCK_COLUMNS, _BLOCK_ROWS
    arguments = views, statistics, width, height, output
    program.add(kernels.step("reproject", blocks, threads, *arguments))
