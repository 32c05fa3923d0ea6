"""Fills the holes of depth images, as the YCB-Video weights expect.

The steps work on inverted depths, 3 m less the depth, so that a dilation prefers near objects to
far ones, and both to holes.
"""

from math import ceil

import cv2
import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, operator
from bev_perception.compute.program import Buffer, Program

_EMPTY = np.float32(0.01)
"""The value in metres, inverted or not, up to which a pixel is a hole. It is the kernels' SET."""
_FARTHEST = np.float32(3)
"""The depth in metres from which depths are subtracted to invert them."""
_BANDS = (2, np.inf, 3), (1, 2, 5), (_EMPTY, 1, 7)
"""Each band's near and far depth in metres, and the pixel width of the cross that spreads it."""
_FILL_ROUNDS = 6
"""The dilations that fill the last holes. The kernels run them in pairs."""

_THREADS = 32, 8
_FIND_TOPS_THREADS = 32, 32


def _dilated(image: Array, width: int, shape: int = cv2.MORPH_RECT) -> Array:
    return cv2.dilate(image, cv2.getStructuringElement(shape, (width, width)))


def _below_top(image: Array) -> Array:
    """Return which pixels lie at or below the topmost depth of their column, or in an empty one."""
    top_rows = (image > _EMPTY).argmax(axis=0)
    return np.arange(len(image))[:, None] >= top_rows


def _spread_bands(depth: Array) -> Array:
    """Return the inverted depths, with each band spread over the farther ones."""
    inverted = np.where(depth > _EMPTY, _FARTHEST - depth, depth)
    image = inverted
    for near, far, width in _BANDS:
        in_band = (depth > near) & (depth <= far)
        spread = _dilated(inverted * in_band, width, cv2.MORPH_CROSS)
        image = np.where(spread > _EMPTY, spread, image)
    return image


def fill_depth_numpy(depth: Array) -> Array:
    """Return one depth image with its holes filled."""
    depth = np.where((depth > 0) & (depth < np.inf), depth, 0)
    image = _spread_bands(depth)

    # Close the small holes, and remove outliers.
    image = cv2.morphologyEx(image, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
    image = np.where(image > _EMPTY, cv2.medianBlur(image, 5), image)

    # Fill the large holes, but not what lies above the scene.
    holes = (image <= _EMPTY) & _below_top(image)
    image = np.where(holes, _dilated(image, 9), image)
    below_top = _below_top(image)
    for _ in range(_FILL_ROUNDS):
        holes = (image < _EMPTY) & below_top
        image = np.where(holes, _dilated(image, 5), image)

    # Smooth the result, and invert it again.
    to_smooth = (image > _EMPTY) & below_top
    image = np.where(to_smooth, cv2.medianBlur(image, 5), image)
    blurred = cv2.bilateralFilter(image, d=5, sigmaColor=0.5, sigmaSpace=2)
    image = np.where(to_smooth, blurred, image)
    return np.where(image > _EMPTY, _FARTHEST - image, image)


@operator(takes=[FLOAT], gives=[FLOAT])
def fill_depth(program: Program, depth: Buffer) -> Buffer:
    """Fill the holes of each depth image. Near objects grow by a few pixels.

    Args:
        depth: [batch, row, column], in metres. A depth that is not positive and finite is a hole,
            and so is one beyond 3 m.

    Returns:
        filled: [batch, row, column], in metres.
    """
    filled = program.zeros(depth.shape, np.float32)
    if program.gpu:
        _add_kernels(program, depth, filled)
    else:
        program.add_each(fill_depth_numpy, [depth], out=filled)
    return filled


def _add_kernels(program: Program, depth: Buffer, filled: Buffer) -> None:
    """Add the steps of the NumPy form as kernels, which pass the image between two buffers."""
    batch, height, width = depth.shape
    kernels = program.kernels("fill_depth", WIDTH=width, HEIGHT=height)
    ping = program.zeros(depth.shape, np.float32)
    pong = program.zeros(depth.shape, np.float32)
    top_rows = program.zeros((batch, width), np.int32)

    def for_each_pixel(kernel: str, *inputs: Buffer, out: Buffer) -> None:
        blocks = ceil(width / _THREADS[0]), ceil(height / _THREADS[1]), batch
        program.add(kernels.step(kernel, blocks, _THREADS, *inputs, out))

    def find_top_rows(image: Buffer) -> None:
        blocks = ceil(width / _FIND_TOPS_THREADS[0]), 1, batch
        program.add(kernels.step("find_tops", blocks, _FIND_TOPS_THREADS, image, top_rows))

    for_each_pixel("spread_bands", depth, out=ping)

    for_each_pixel("dilate", ping, out=pong)
    for_each_pixel("erode", pong, out=ping)
    for_each_pixel("smooth_set", ping, out=pong)

    find_top_rows(pong)
    for_each_pixel("fill_widely", pong, top_rows, out=ping)
    find_top_rows(ping)
    for _ in range(_FILL_ROUNDS // 2):
        for_each_pixel("fill", ping, top_rows, out=pong)
        for_each_pixel("fill", pong, top_rows, out=ping)

    for_each_pixel("smooth_below", ping, top_rows, out=pong)
    for_each_pixel("finish", pong, ping, top_rows, out=filled)
