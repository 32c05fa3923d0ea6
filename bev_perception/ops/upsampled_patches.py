"""What a 3x3 convolution would read at chosen pixels, after a map is doubled in size.

The doubling is bilinear with aligned corners, and zeros pad the result.
features: [batch, row, column, channel], with a multiple of 8 channels. chosen: [batch, point], in
the doubled map. Output: [batch, point, 1, 9 * channel], by row, column and channel.
"""

import numpy as np

from bev_perception.arrays import Array
from bev_perception.ops.program import Buffer, Program


def _weights(doubled: Array, size: int) -> tuple[Array, Array]:
    """The three source lines that a patch reads [point, line], and their weights [.., tap, line]."""
    taps = doubled[:, None] + np.arange(-1, 2)
    place = taps.astype(np.float32) * (np.float32(size - 1) / np.float32(2 * size - 1))
    lines = place[:, :1].astype(np.int32) + np.arange(3, dtype=np.int32)
    weights = np.maximum(1 - abs(place[..., None] - lines[:, None].astype(np.float32)), 0)
    return lines.clip(0, size - 1), weights * ((taps >= 0) & (taps < 2 * size))[..., None]


def upsampled_patches_numpy(features: Array, chosen: Array) -> Array:
    height, width, _ = features.shape
    rows, down = _weights(chosen // (2 * width), height)
    columns, across = _weights(chosen % (2 * width), width)
    wide = across[:, None] @ features[rows[:, :, None], columns[:, None]]
    return (down @ wide.reshape(len(chosen), 3, -1)).reshape(len(chosen), 1, -1)


def upsampled_patches(program: Program, features: Buffer, chosen: Buffer) -> Buffer:
    (batch, height, width, channels), points = features.shape, chosen.shape[1]
    assert channels % 8 == 0
    patches = program.zeros((batch, points, 1, 9 * channels), program.real)
    if not program.gpu:
        program.add_each(upsampled_patches_numpy, [features, chosen], out=patches)
        return patches
    arguments = features, width, height, channels // 8, chosen, points, patches
    plugin = program.plugin("upsampled_patches")
    program.add(plugin.over("upsampled_patches", points * 9 * channels // 8, batch, *arguments))
    return patches
