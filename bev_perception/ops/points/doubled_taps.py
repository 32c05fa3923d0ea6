"""Doubles a map, and applies a 3x3 convolution and a leaky ReLU, at chosen pixels.

The doubling is bilinear with aligned corners. It commutes with the convolution's nine matrix
products, so a stage has taken those already, on a quarter of the pixels.

taps: [batch, row, column, 9 * channel], by the tap's row and column, with a multiple of 8 channels.
chosen: [batch, point] or [batch, row, column], pixels of the doubled map.
Output: [batch, point, 1, channel] or [batch, row, column, channel].
"""

from itertools import product
from math import prod

import numpy as np
from scipy.sparse import csr_array

from bev_perception.arrays import Array
from bev_perception.compute.contract import INT, REAL, operator
from bev_perception.compute.program import Buffer, Program


def _sources(doubled: Array, size: int) -> list[list[tuple[Array, Array]]]:
    """For each of three taps along one axis, its two lines with their weights."""
    sources = []
    for line in (doubled - 1, doubled, doubled + 1):
        place = line.clip(0).astype(np.float32) * (np.float32(size - 1) / np.float32(2 * size - 1))
        (share, low), inside = np.modf(place), (line >= 0) & (line < 2 * size)
        lines = [(low.astype(np.int32) + step).clip(max=size - 1) for step in (0, 1)]
        sources.append([(lines[0], inside * (1 - share)), (lines[1], inside * share)])
    return sources


def doubled_taps_numpy(taps: Array, chosen: Array, slope: float) -> Array:
    (height, width, _), pixels = taps.shape, chosen.ravel()
    both = product(_sources(pixels // (2 * width), height), _sources(pixels % (2 * width), width))
    terms = [
        (9 * (row * width + column) + tap, down * across)
        for tap, lines in enumerate(both)
        for (row, down), (column, across) in product(*lines)
    ]
    places, weights = (np.column_stack(each).ravel() for each in zip(*terms, strict=True))
    starts, rows = np.arange(len(pixels) + 1) * len(terms), taps.reshape(9 * height * width, -1)
    sums = csr_array((weights, places, starts), (len(pixels), len(rows))) @ rows
    return (np.maximum(sums, 0) + slope * np.minimum(sums, 0)).reshape(
        len(chosen), -1, rows.shape[1]
    )


@operator(takes=[REAL, INT], gives=[REAL])
def doubled_taps(program: Program, taps: Buffer, chosen: Buffer, slope: float) -> Buffer:
    (batch, height, width, channels), points = taps.shape, prod(chosen.shape[1:])
    assert channels % 72 == 0
    result = program.zeros((*(*chosen.shape, 1)[:3], channels // 9), program.feature_dtype)
    if not program.gpu:
        program.add_each(doubled_taps_numpy, [taps, chosen], slope, out=result)
        return result
    octets, plugin = channels // 72, program.kernels("doubled_taps")
    arguments = taps, width, height, octets, chosen, points, float(slope), result
    program.add(plugin.over("doubled_taps", points * octets, batch, *arguments))
    return result
