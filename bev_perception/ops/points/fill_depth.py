"""Fills the holes of depth images, as the YCB-Video weights expect.

depth and output: [batch, row, column], in metres. What is not positive and finite is a hole.
Near objects grow by a few pixels, and depths beyond 3 m count as holes.
"""

from math import ceil

import cv2
import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, operator
from bev_perception.compute.program import Buffer, Program

_SET, _FARTHEST = np.float32(0.01), np.float32(3)
_BANDS = (2, np.inf, 3), (1, 2, 5), (_SET, 1, 7)
"""Each with the width by which it spreads."""
_THREADS = 32, 8


def _dilated(image: Array, width: int, shape: int = cv2.MORPH_RECT) -> Array:
    return cv2.dilate(image, cv2.getStructuringElement(shape, (width, width)))


def _below_top(image: Array) -> Array:
    return np.arange(len(image))[:, None] >= (image > _SET).argmax(axis=0)


def fill_depth_numpy(depth: Array) -> Array:
    depth = np.where((depth > 0) & (depth < np.inf), depth, 0)
    image = inverted = np.where(depth > _SET, _FARTHEST - depth, depth)
    for near, far, width in _BANDS:
        spread = _dilated(inverted * ((depth > near) & (depth <= far)), width, cv2.MORPH_CROSS)
        image = np.where(spread > _SET, spread, image)
    image = cv2.morphologyEx(image, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
    image = np.where(image > _SET, cv2.medianBlur(image, 5), image)
    image = np.where((image <= _SET) & _below_top(image), _dilated(image, 9), image)
    below = _below_top(image)
    for _ in range(6):
        image = np.where((image < _SET) & below, _dilated(image, 5), image)
    smooth = (image > _SET) & below
    image = np.where(smooth, cv2.medianBlur(image, 5), image)
    image = np.where(smooth, cv2.bilateralFilter(image, 5, 0.5, 2), image)
    return np.where(image > _SET, _FARTHEST - image, image)


@operator(takes=[FLOAT], gives=[FLOAT])
def fill_depth(program: Program, depth: Buffer) -> Buffer:
    batch, height, width = depth.shape
    filled = program.zeros(depth.shape, np.float32)
    if not program.gpu:
        program.add_each(fill_depth_numpy, [depth], out=filled)
        return filled
    plugin = program.kernels("fill_depth", WIDTH=width, HEIGHT=height)
    blocks = ceil(width / _THREADS[0]), ceil(height / _THREADS[1]), batch
    a, b = (program.zeros(depth.shape, np.float32) for _ in range(2))
    tops = program.zeros((batch, width), np.int32)

    def add(name: str, *arguments: Buffer) -> None:
        program.add(plugin.step(name, blocks, _THREADS, *arguments))

    def find_tops(image: Buffer) -> None:
        program.add(plugin.step("find_tops", (ceil(width / 32), 1, batch), (32, 32), image, tops))

    add("spread_bands", depth, a)
    add("dilate", a, b)
    add("erode", b, a)
    add("smooth_set", a, b)
    find_tops(b)
    add("fill_widely", b, tops, a)
    find_tops(a)
    for _ in range(3):
        add("fill", a, tops, b)
        add("fill", b, tops, a)
    add("smooth_below", a, tops, b)
    add("finish", b, a, tops, filled)
    return filled
