"""Pools regions from a feature pyramid into 7x7 bins, as torchvision's MultiScaleRoIAlign does.

levels: four of [batch, row, column, channel], at strides 4 to 32, with a multiple of 8 channels.
regions: [..., 7] as of box_nms.py. Each names its own image, so any number may belong to any.
chosen: [region], flat indices into those. Output: [region, 1, 1, 49 * channel], zero for image -1.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, INT, REAL, operator
from bev_perception.compute.program import Buffer, Program

BINS = 7


def _samples(low: Array, high: Array, size: int) -> tuple[Array, Array]:
    """The lines beside each bin's two samples, and their weights: [region, bin, 4]."""
    step = np.maximum(high - low, 1)[:, None] / (2 * BINS)
    place = low[:, None] + (np.arange(2 * BINS, dtype=np.float32) + 0.5) * step
    (share, line), inside = np.modf(place.clip(0, size - 1)), (place >= -1) & (place <= size)
    lines = np.dstack([line, np.minimum(line + 1, size - 1)]).astype(np.int32)
    weights = np.dstack([1 - share, share]) * inside[..., None] / 2
    return lines.reshape(-1, BINS, 4), weights.reshape(-1, BINS, 4)


def roi_align_numpy(levels: Sequence[Array], regions: Array, chosen: Array) -> Array:
    regions, channels = regions.reshape(-1, 7)[chosen], levels[0].shape[3]
    side = np.sqrt((regions[:, 3:5] - regions[:, 1:3]).prod(axis=1)).clip(1)
    suited = np.floor(4 + np.log2(side / 224) + np.float32(1e-6)).clip(2, 5) - 2
    pooled = np.zeros((len(regions), 1, 1, BINS * BINS * channels), np.float32)
    for index, level in enumerate(levels):
        own, (_, height, width, _) = (suited == index) & (regions[:, 0] >= 0), level.shape
        image, (x1, y1, x2, y2) = (
            regions[own, :1].astype(np.int32),
            regions[own, 1:5].T / (4 << index),
        )
        (rows, down), (columns, across) = _samples(y1, y2, height), _samples(x1, x2, width)
        rows += height * image[..., None]
        cells = rows[:, :, None, :, None] * width + columns[:, None, :, None, :]
        weights = down[:, :, None, :, None] * across[:, None, :, None, :]
        starts, flat = np.arange(0, cells.size + 1, 16), level.reshape(-1, channels)
        mixing = csr_array((weights.ravel(), cells.ravel(), starts), (len(starts) - 1, len(flat)))
        pooled[own] = (mixing @ flat).reshape(-1, *pooled.shape[1:])
    return pooled


@operator(takes=[[REAL] * 4, FLOAT, INT], gives=[REAL])
def roi_align(
    program: Program, levels: Sequence[Buffer], regions: Buffer, chosen: Buffer
) -> Buffer:
    (_, height, width, channels), count = levels[0].shape, chosen.shape[0]
    assert [level.shape[1:3] for level in levels] == [(height >> n, width >> n) for n in range(4)]
    pooled = program.zeros((count, 1, 1, BINS * BINS * channels), program.feature_dtype)
    if not program.gpu:
        program.add_numpy(roi_align_numpy, levels, regions, chosen, out=pooled)
        return pooled
    arguments = *levels, width, height, channels // 8, regions, chosen, pooled
    program.add(
        program.kernels("roi_align").over("roi_align", pooled.shape[3] // 8, count, *arguments)
    )
    return pooled
