"""Saves the current BEV features, and stacks saved ones as seen from the current pose.

current: [1, y, x, channel]. slots: [frame], which saved map each stacked frame reads; `current` is
saved to slots[0] first. saved_from_current: [frame, 2, 3], between cell indices x, y.
Output: [1, y, x, frame * channel], sampled bilinearly with zeros outside.
"""

from itertools import product
from math import ceil, gcd, prod

import numpy as np

from bev_perception.arrays import Array
from bev_perception.ops.program import Buffer, Program

_THREADS = 256


def align_numpy(current: Array, saved: Array, slots: Array, saved_from_current: Array) -> Array:
    saved[slots[0]] = current[0]
    _, height, width, channels = current.shape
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


def align(
    program: Program, current: Buffer, slots: Buffer, saved_from_current: Buffer, capacity: int
) -> Buffer:
    _, height, width, channels = current.shape
    frames = slots.shape[0]
    saved = program.zeros((capacity, height, width, channels), program.real)
    stacked = program.zeros((1, height, width, frames * channels), program.real)
    if not program.gpu:
        program.add_numpy(align_numpy, current, saved, slots, saved_from_current, out=stacked)
        return stacked
    pack = gcd(channels, 8)
    plugin = program.gpu.plugin("align", PACK=pack, PACKS=channels // pack)
    blocks = ceil(prod(current.shape) / pack / _THREADS)
    program.add(plugin.step("save", blocks, _THREADS, current, slots, width, height, saved))
    arguments = saved, slots, saved_from_current, width, height, stacked
    program.add(plugin.step("align", (blocks, frames), _THREADS, *arguments))
    return stacked
