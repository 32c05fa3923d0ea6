"""The operator of preprocess.py, for images of one size that are on the device already.

pixels: [batch, row, column], with red, green and blue in the lowest three bytes.
Output: [batch, row, column, BGR], normalised.
"""

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.contract import INT, REAL, operator
from bev_perception.compute.program import Buffer, Program
from bev_perception.ops.images.crop import Crop, Filter
from bev_perception.ops.images.preprocess import Triple, add_kernel, preprocess_numpy
from bev_perception.sensors.image import RawImage


def preprocess_pixels_numpy(pixels: Array, crop: Crop, mean: Triple, std: Triple) -> Array:
    return preprocess_numpy(RawImage(pixels[..., None].view(np.uint8)), crop, mean, std)


@operator(takes=[INT], gives=[REAL])
def preprocess_pixels(
    program: Program,
    pixels: Buffer,
    size: tuple[int, int],
    resized_size: tuple[int, int],
    corner: tuple[int, int],
    filter: int,
    mean: Triple,
    std: Triple,
) -> Buffer:
    batch, height, width = pixels.shape
    scale = resized_size[0] / width, resized_size[1] / height
    crop = Crop((width, height), size, scale, resized_size, *corner, Filter(filter))
    output = program.zeros((batch, size[1], size[0], 3), program.feature_dtype)
    if not program.gpu:
        program.add_each(preprocess_pixels_numpy, [pixels], crop, mean, std, out=output)
        return output
    tables = [program.constant(taps) for taps in (crop.column_taps(), crop.row_taps())]
    places = [getattr(table, "pointer", 0) for table in tables]
    sources = [[4 * height * width * n, *places, 4 * width, 4, 0, 1, 2] for n in range(batch)]
    add_kernel(
        program, pixels, program.constant(np.array(sources)), (mean, std), crop.filter, output
    )
    return output
