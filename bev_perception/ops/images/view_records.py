"""Describes reprojections to reproject.cu, and adds that kernel to a program."""

from math import ceil
from struct import Struct

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.program import Buffer, Program
from bev_perception.ops.images.reprojection import Reprojection

_VIEW = Struct("15q43f4x")
VIEW_FIELDS = _VIEW.size // 8
_THREADS = 32, 4


def view_record(image_fields: list[int], view: Reprojection) -> Array:
    """Return a `View` as 64-bit words. `image_fields` are what `DeviceImage.source` gave."""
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
    """It writes only the inputs whose record names an image."""
    inputs, height, width, _ = output.shape
    blocks = ceil(width / _THREADS[0]), ceil(height / _THREADS[1]), inputs
    arguments = views, program.constant(mean_and_std), width, height, output
    program.add(program.kernels("reproject").step("reproject", blocks, _THREADS, *arguments))
