"""Pools regions from a feature pyramid into 7x7 bins, as torchvision's MultiScaleRoIAlign does."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, INT, REAL, operator
from bev_perception.compute.program import Buffer, Program
from bev_perception.ops.regions.box_nms import REGION_VALUES

BINS = 7
"""The number of bins along each side of a region."""
_SAMPLES = 2 * BINS
"""The number of bilinear samples along each side of a region."""
_LINES_PER_BIN = 4
"""The lines that a bin reads along one axis: one on each side of its two samples."""

# Level n of the pyramid has a stride of 2**n pixels.
_FIRST_LEVEL = 2
_LAST_LEVEL = 5
_CANONICAL_LEVEL = 4
_CANONICAL_SIDE = 224
"""The side in pixels from which a square region is pooled from the canonical level."""


def _suited_levels(boxes: Array) -> Array:
    """Return the level of the pyramid, from 2 to 5, that suits the size of each box."""
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    sides = np.sqrt(areas).clip(1)
    levels = _CANONICAL_LEVEL + np.log2(sides / _CANONICAL_SIDE)
    return np.floor(levels + np.float32(1e-6)).clip(_FIRST_LEVEL, _LAST_LEVEL)


def _samples(low: Array, high: Array, size: int) -> tuple[Array, Array]:
    """Return the lines that each bin reads along one axis, and their weights: [region, bin, 4]."""
    spacing = np.maximum(high - low, 1)[:, None] / _SAMPLES
    places = low[:, None] + (np.arange(_SAMPLES, dtype=np.float32) + 0.5) * spacing
    inside = (places >= -1) & (places <= size)
    share, line_before = np.modf(places.clip(0, size - 1))
    line_after = np.minimum(line_before + 1, size - 1)

    lines = np.dstack([line_before, line_after]).astype(np.int32)
    weights = np.dstack([1 - share, share]) * inside[..., None] / 2  # A bin is its samples' mean.
    return lines.reshape(-1, BINS, _LINES_PER_BIN), weights.reshape(-1, BINS, _LINES_PER_BIN)


def _pool(level: Array, images: Array, boxes: Array) -> Array:
    """Return the bins [region * bin, channel] of boxes that are measured in the level's cells."""
    _, height, width, channels = level.shape
    x1, y1, x2, y2 = boxes.T
    rows, row_weights = _samples(y1, y2, height)
    columns, column_weights = _samples(x1, x2, width)
    rows += height * images[:, None, None]  # The images of the batch lie one below the other.

    # The axes are the region, the bin's row, the bin's column, the row read and the column read.
    cells = rows[:, :, None, :, None] * width + columns[:, None, :, None, :]
    weights = row_weights[:, :, None, :, None] * column_weights[:, None, :, None, :]

    features = level.reshape(-1, channels)
    bin_starts = np.arange(0, cells.size + 1, _LINES_PER_BIN**2)
    shape = len(bin_starts) - 1, len(features)
    bins_from_cells = csr_array((weights.ravel(), cells.ravel(), bin_starts), shape)
    return bins_from_cells @ features


def roi_align_numpy(levels: Sequence[Array], regions: Array, chosen: Array) -> Array:
    """Return the pooled features of the chosen regions of a whole batch."""
    regions = regions.reshape(-1, REGION_VALUES)[chosen]
    images = regions[:, 0]
    boxes = regions[:, 1:5]
    suited_levels = _suited_levels(boxes)

    channels = levels[0].shape[3]
    pooled = np.zeros((len(regions), 1, 1, BINS * BINS * channels), np.float32)
    for number, level in enumerate(levels, start=_FIRST_LEVEL):
        on_level = (suited_levels == number) & (images >= 0)
        stride = 2**number
        bins = _pool(level, images[on_level].astype(np.int32), boxes[on_level] / stride)
        pooled[on_level] = bins.reshape(-1, *pooled.shape[1:])
    return pooled


@operator(takes=[[REAL] * 4, FLOAT, INT], gives=[REAL])
def roi_align(
    program: Program, levels: Sequence[Buffer], regions: Buffer, chosen: Buffer
) -> Buffer:
    """Pool each chosen region from the level that suits its size.

    Args:
        levels: [batch, row, column, channel] for each of the strides 4, 8, 16 and 32, with a
            multiple of 8 channels.
        regions: [..., 7], as `box_nms` gives them. Each names its own image, so an image may have
            any number of them.
        chosen: [region], flat indices into `regions`.

    Returns:
        pooled: [region, 1, 1, 49 * channel], or zeros for a region whose image is -1.
    """
    _, height, width, channels = levels[0].shape
    halved_sizes = [(height >> halvings, width >> halvings) for halvings in range(4)]
    assert [level.shape[1:3] for level in levels] == halved_sizes
    region_count = chosen.shape[0]
    pooled = program.zeros((region_count, 1, 1, BINS * BINS * channels), program.feature_dtype)
    if not program.gpu:
        program.add_numpy(roi_align_numpy, levels, regions, chosen, out=pooled)
        return pooled

    kernels = program.kernels("roi_align")
    assert channels % 8 == 0, "the kernel moves eight channels at once"
    octets = channels // 8
    threads = BINS * BINS * channels // 8
    arguments = *levels, width, height, octets, regions, chosen, pooled
    program.add(kernels.over("roi_align", threads, region_count, *arguments))
    return pooled
