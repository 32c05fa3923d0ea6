"""Saves BEV features, and stacks saved ones as seen from the current pose.

saved: [slot, y, x, channel]. slots: [frame], which saved map each stacked frame reads.
saved_from_current: [frame, 2, 3], between cell indices x, y.
Output: [1, y, x, frame * channel], sampled bilinearly with zeros outside.
"""

from itertools import product
from math import ceil, gcd, prod
from typing import Any

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, INT, REAL, operator
from bev_perception.compute.program import Buffer, Program

_THREADS = 256


def align_numpy(saved: Array, slots: Array, saved_from_current: Array) -> Array:
    _, height, width, channels = saved.shape
    row, column = np.indices((height, width), np.float32)
    stacked = np.zeros((height, width, len(slots), channels), np.float32)
    for frame, (slot, m) in enumerate(zip(slots, saved_from_current, strict=True)):
        x, y = (axis[0] * column + axis[1] * row + axis[2] for axis in m)
        for ix, iy in product((np.floor(x), np.floor(x) + 1), (np.floor(y), np.floor(y) + 1)):
            inside = (ix >= 0) & (ix < width) & (iy >= 0) & (iy < height)
            weight = (1 - abs(x - ix)) * (1 - abs(y - iy)) * inside
            corner = saved[slot, (iy * inside).astype(int), (ix * inside).astype(int)]
            stacked[:, :, frame] += weight[..., None] * corner
    return stacked.reshape(1, height, width, -1)


@operator(takes=[REAL, INT, FLOAT], gives=[REAL])
def align(program: Program, saved: Buffer, slots: Buffer, saved_from_current: Buffer) -> Buffer:
    (_, height, width, channels), frames = saved.shape, slots.shape[0]
    stacked = program.zeros((1, height, width, frames * channels), program.feature_dtype)
    if not program.gpu:
        program.add_numpy(align_numpy, saved, slots, saved_from_current, out=stacked)
        return stacked
    arguments = slots, saved_from_current, width, height, stacked
    _add_kernel(program, "align", frames, saved, *arguments)
    return stacked


def save(program: Program, current: Buffer, slots: Buffer, capacity: int) -> Buffer:
    """The saved maps, with `current` in slots[0]. The others stay from earlier runs."""
    saved = program.zeros((capacity, *current.shape[1:]), program.feature_dtype)
    if isinstance(saved, np.ndarray):
        program.add(lambda: Program.copy(current, saved, np.asarray(slots)[0]))
    else:
        _add_kernel(program, "save", 1, current, slots, *current.shape[2:0:-1], saved)
    return saved


def _add_kernel(program: Program, name: str, frames: int, maps: Buffer, *rest: Any) -> None:
    pack = gcd(maps.shape[3], 8)
    plugin = program.kernels("align", PACK=pack, PACKS=maps.shape[3] // pack)
    blocks = ceil(prod(maps.shape[1:]) / pack / _THREADS), frames
    program.add(plugin.step(name, blocks, _THREADS, maps, *rest))
