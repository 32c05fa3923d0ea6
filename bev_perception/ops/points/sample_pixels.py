"""Takes a uniform sample of an image's valid pixels."""

from math import ceil

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.contract import INT, operator
from bev_perception.compute.program import Buffer, Program

_THREADS_PER_BLOCK = 1024


def sample_pixels_numpy(valid: Array, order: Array, points: int) -> tuple[Array, Array, int]:
    """Return one image's chosen pixels, their mask, and the number of distinct ones."""
    valid_in_order = order[valid.ravel()[order] > 0]
    chosen = np.sort(valid_in_order[:points])
    taken = np.zeros_like(valid)
    taken.flat[chosen] = True
    return np.resize(chosen, points), taken, len(chosen)


@operator(takes=[INT, INT], gives=[INT, INT, INT])
def sample_pixels(
    program: Program, valid: Buffer, order: Buffer, points: int
) -> tuple[Buffer, Buffer, Buffer]:
    """Choose the first `points` valid pixels that a shuffled order meets.

    Args:
        valid: [batch, row, column], 1 for each pixel that may be chosen.
        order: [pixel], a permutation.

    Returns:
        chosen: [batch, point], each as row * width + column, in rising order. Too few pixels are
            repeated in a cycle, and an image with none gives zeros.
        taken: [batch, row, column], a mask of the chosen pixels.
        distinct: [batch], the number of chosen pixels without the repeats.
    """
    batch = valid.shape[0]
    chosen = program.zeros((batch, points), np.int32)
    taken = program.zeros(valid.shape, np.int32)
    distinct = program.zeros((batch,), np.int32)
    outputs = chosen, taken, distinct
    if not program.gpu:
        program.add_each(sample_pixels_numpy, [valid], order, points, out=outputs)
        return outputs

    kernels = program.kernels("sample_pixels")
    pixels = order.shape[0]
    blocks_per_image = ceil(pixels / _THREADS_PER_BLOCK)
    valid_counts = program.zeros((batch, blocks_per_image), np.int32)
    taken_counts = program.zeros((batch, blocks_per_image), np.int32)

    def for_each_pixel(kernel: str, *arguments: "Buffer | int") -> None:
        blocks = blocks_per_image, batch
        program.add(kernels.step(kernel, blocks, _THREADS_PER_BLOCK, *arguments))

    for_each_pixel("count_valid", valid, order, pixels, valid_counts, taken_counts)
    for_each_pixel("take", valid, order, pixels, points, valid_counts, taken_counts, taken)
    for_each_pixel("list", taken, pixels, points, taken_counts, chosen, distinct)
    return outputs
