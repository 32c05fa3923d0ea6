"""A uniform sample of the valid pixels: the first that a shuffled order meets.

valid: [batch, row, column]. order: [pixel], a permutation.
Outputs: chosen [batch, point], as row * width + column and rising; taken, a mask of them; and
distinct [batch], their number. Too few pixels are repeated in a cycle, and none gives zeros.
"""

from math import ceil

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.contract import INT, operator
from bev_perception.compute.program import Buffer, Program

_THREADS = 1024


def sample_pixels_numpy(valid: Array, order: Array, points: int) -> tuple[Array, Array, int]:
    chosen, taken = np.sort(order[valid.ravel()[order] > 0][:points]), np.zeros_like(valid)
    taken.flat[chosen] = True
    return np.resize(chosen, points), taken, len(chosen)


@operator(takes=[INT, INT], gives=[INT, INT, INT])
def sample_pixels(
    program: Program, valid: Buffer, order: Buffer, points: int
) -> tuple[Buffer, Buffer, Buffer]:
    batch, pixels = valid.shape[0], order.shape[0]
    chosen, taken = program.zeros((batch, points), np.int32), program.zeros(valid.shape, np.int32)
    distinct = program.zeros((batch,), np.int32)
    if not program.gpu:
        program.add_each(sample_pixels_numpy, [valid], order, points, out=(chosen, taken, distinct))
        return chosen, taken, distinct
    plugin, blocks = program.kernels("sample_pixels"), (ceil(pixels / _THREADS), batch)
    counts = [program.zeros(blocks[::-1], np.int32) for _ in range(2)]
    program.add(plugin.step("count_valid", blocks, _THREADS, valid, order, pixels, *counts))
    program.add(plugin.step("take", blocks, _THREADS, valid, order, pixels, points, *counts, taken))
    arguments = taken, pixels, points, counts[1], chosen, distinct
    program.add(plugin.step("list", blocks, _THREADS, *arguments))
    return chosen, taken, distinct
