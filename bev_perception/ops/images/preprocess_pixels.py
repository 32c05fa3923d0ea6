"""The operator that does the work of preprocess.py on images that are in a buffer already."""

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.contract import INT, REAL, operator
from bev_perception.compute.program import Buffer, Program
from bev_perception.ops.images.crop import Crop, Filter
from bev_perception.ops.images.preprocess import Triple, add_preprocess_kernel, preprocess_numpy
from bev_perception.sensors.image import RawImage

_PIXEL_BYTES = 4
_RGB_CHANNELS = 0, 1, 2


def preprocess_pixels_numpy(pixels: Array, crop: Crop, mean: Triple, std: Triple) -> Array:
    """Compute `preprocess_pixels` for one image on the CPU."""
    image = RawImage(pixels[..., None].view(np.uint8))
    return preprocess_numpy(image, crop, mean, std)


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
    """Resize, crop and normalise a batch of images of one size.

    pixels: [batch, row, column], with red, green and blue in the lowest three bytes.
    size, resized_size, filter: the fields of `Crop` with these names.
    corner: the crop's `left` and `top`.
    Output: [batch, row, column, BGR], normalised.
    """
    batch, height, width = pixels.shape
    scale = resized_size[0] / width, resized_size[1] / height
    left, top = corner
    crop = Crop((width, height), size, scale, resized_size, left, top, Filter(filter))
    output_width, output_height = size
    output = program.zeros((batch, output_height, output_width, 3), program.feature_dtype)
    if not program.gpu:
        program.add_each(preprocess_pixels_numpy, [pixels], crop, mean, std, out=output)
        return output

    tap_tables = [program.constant(taps) for taps in (crop.column_taps(), crop.row_taps())]
    # A program that only works out shapes has constants without an address.
    table_addresses = [getattr(table, "pointer", 0) for table in tap_tables]
    row_bytes = _PIXEL_BYTES * width
    image_bytes = row_bytes * height
    # Each record is a `Source` of preprocess.cu, with the image's offset in `pixels`.
    records = [
        [index * image_bytes, *table_addresses, row_bytes, _PIXEL_BYTES, *_RGB_CHANNELS]
        for index in range(batch)
    ]
    sources = program.constant(np.array(records))
    add_preprocess_kernel(program, pixels, sources, (mean, std), crop.filter, output)
    return output
