"""Doubles a map, and applies a 3x3 convolution and a leaky ReLU, at chosen pixels.

The doubling is bilinear with aligned corners. It commutes with the convolution's nine matrix
products, one for each tap, so a stage has taken those already, on a quarter of the pixels.
"""

from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from bev_perception.arrays import Array
from bev_perception.compute.contract import INT, REAL, operator
from bev_perception.compute.program import Buffer, Program

_TAPS = 9


class _Source(NamedTuple):
    """A row or column of the small map for each chosen pixel, with its bilinear weight."""

    lines: Array
    weights: Array


def _sources(doubled_lines: Array, size: int) -> list[tuple[_Source, _Source]]:
    """Return the two sources of each of the three taps along an axis of `size` small lines."""
    small_per_doubled = np.float32(size - 1) / np.float32(2 * size - 1)
    sources = []
    for tap_lines in (doubled_lines - 1, doubled_lines, doubled_lines + 1):
        inside = (tap_lines >= 0) & (tap_lines < 2 * size)  # The convolution pads with zeros.
        places = tap_lines.clip(0).astype(np.float32) * small_per_doubled
        share, whole = np.modf(places)
        low = whole.astype(np.int32)
        before = _Source(low.clip(max=size - 1), inside * (1 - share))
        after = _Source((low + 1).clip(max=size - 1), inside * share)
        sources.append((before, after))
    return sources


def _mixing_matrix(pixels: Array, width: int, height: int) -> csr_array:
    """Return the matrix [chosen pixel, small pixel * tap] that doubles the map and sums taps."""
    row_sources = _sources(pixels // (2 * width), height)
    column_sources = _sources(pixels % (2 * width), width)
    indices = []
    weights = []
    for tap, (rows, columns) in enumerate(product(row_sources, column_sources)):
        for row, column in product(rows, columns):
            indices.append(_TAPS * (row.lines * width + column.lines) + tap)
            weights.append(row.weights * column.weights)

    row_starts = np.arange(len(pixels) + 1) * len(weights)
    entries = np.column_stack(weights).ravel(), np.column_stack(indices).ravel(), row_starts
    return csr_array(entries, (len(pixels), _TAPS * height * width))


def doubled_taps_numpy(taps: Array, chosen: Array, slope: float) -> Array:
    """Return the activated convolution at the chosen pixels of one map."""
    height, width, _ = taps.shape
    products = taps.reshape(_TAPS * height * width, -1)
    channels = products.shape[1]
    sums = _mixing_matrix(chosen.ravel(), width, height) @ products
    activated = np.maximum(sums, 0) + slope * np.minimum(sums, 0)
    return activated.reshape(len(chosen), -1, channels)


@operator(takes=[REAL, INT], gives=[REAL])
def doubled_taps(program: Program, taps: Buffer, chosen: Buffer, slope: float) -> Buffer:
    """Finish the convolution of the doubled map at the chosen pixels, and apply a leaky ReLU.

    Args:
        taps: [batch, row, column, 9 * channel], ordered by the tap's row and column. The number of
            channels is a multiple of 8.
        chosen: [batch, point] or [batch, row, column], flat indices of pixels of the doubled map.
        slope: The leaky ReLU's slope below zero.

    Returns:
        activated: [batch, point, 1, channel] or [batch, row, column, channel].
    """
    batch, height, width, tap_channels = taps.shape
    assert tap_channels % (_TAPS * 8) == 0
    channels = tap_channels // _TAPS
    map_shape = (*chosen.shape, 1) if len(chosen.shape) == 2 else chosen.shape
    activated = program.zeros((*map_shape, channels), program.feature_dtype)
    if not program.gpu:
        program.add_each(doubled_taps_numpy, [taps, chosen], slope, out=activated)
        return activated

    kernels = program.kernels("doubled_taps")
    points = prod(chosen.shape[1:])
    octets = channels // 8
    arguments = taps, width, height, octets, chosen, points, float(slope), activated
    program.add(kernels.over("doubled_taps", points * octets, batch, *arguments))
    return activated
