"""The operator that stacks saved BEV features as seen from the current pose, and their saving."""

from itertools import product
from math import ceil, gcd, prod

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, INT, REAL, operator
from bev_perception.compute.program import Buffer, Program

_THREADS = 256
_MAX_PACK_CHANNELS = 8
"""The most channels that one thread moves. In FP16, they fill one load of 16 bytes."""


def align_numpy(saved: Array, slots: Array, saved_from_current: Array) -> Array:
    """Compute `align` on the CPU."""
    _, height, width, channels = saved.shape
    row, column = np.indices((height, width), np.float32)
    stacked = np.zeros((height, width, len(slots), channels), np.float32)
    for frame, (slot, transform) in enumerate(zip(slots, saved_from_current, strict=True)):
        x, y = (line[0] * column + line[1] * row + line[2] for line in transform)
        left = np.floor(x)
        top = np.floor(y)
        for corner_x, corner_y in product((left, left + 1), (top, top + 1)):
            inside = (corner_x >= 0) & (corner_x < width) & (corner_y >= 0) & (corner_y < height)
            # A corner outside the map has no weight, and reads cell 0, 0.
            weight = (1 - abs(x - corner_x)) * (1 - abs(y - corner_y)) * inside
            saved_row = (corner_y * inside).astype(int)
            saved_column = (corner_x * inside).astype(int)
            features = saved[slot, saved_row, saved_column]
            stacked[:, :, frame] += weight[..., None] * features
    return stacked.reshape(1, height, width, -1)


@operator(takes=[REAL, INT, FLOAT], gives=[REAL])
def align(program: Program, saved: Buffer, slots: Buffer, saved_from_current: Buffer) -> Buffer:
    """Stack saved BEV features along their channels, each as seen from the current pose.

    saved: [slot, y, x, channel].
    slots: [frame], the saved map that each stacked frame reads.
    saved_from_current: [frame, 2, 3], between cell indices x, y.
    Output: [1, y, x, frame * channel], sampled bilinearly with zeros outside.
    """
    _, height, width, channels = saved.shape
    frames = slots.shape[0]
    stacked = program.zeros((1, height, width, frames * channels), program.feature_dtype)
    if not program.gpu:
        program.add_numpy(align_numpy, saved, slots, saved_from_current, out=stacked)
        return stacked
    _add_kernel(program, "align", frames, saved, slots, saved_from_current, width, height, stacked)
    return stacked


def save(program: Program, current: Buffer, slots: Buffer, capacity: int) -> Buffer:
    """Return a buffer of `capacity` saved maps, in which each run puts `current` at `slots[0]`.

    The other maps stay from earlier runs.
    """
    _, height, width, channels = current.shape
    saved = program.zeros((capacity, height, width, channels), program.feature_dtype)
    if isinstance(saved, np.ndarray):
        program.add(lambda: Program.copy(current, saved, np.asarray(slots)[0]))
    else:
        _add_kernel(program, "save", 1, current, slots, width, height, saved)
    return saved


def _add_kernel(
    program: Program, name: str, frames: int, maps: Buffer, *arguments: "Buffer | int"
) -> None:
    """Add a kernel of align.cu, with a thread for each pack of channels of each frame's map."""
    channels = maps.shape[3]
    pack_channels = gcd(channels, _MAX_PACK_CHANNELS)
    kernels = program.kernels("align", PACK=pack_channels, PACKS=channels // pack_channels)
    packs_per_map = prod(maps.shape[1:]) // pack_channels
    blocks = ceil(packs_per_map / _THREADS), frames
    program.add(kernels.step(name, blocks, _THREADS, maps, *arguments))
