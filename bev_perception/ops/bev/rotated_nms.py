"""Greedy suppression across classes, by the overlap of rotated footprints.

boxes: [k] of BOX, by falling score. Each footprint is scaled by its class's factor first.
Output: [k], 1 for the boxes kept. Those with the label -1 take no part.
"""

from math import ceil

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, INT, operator
from bev_perception.compute.program import Buffer, Program
from bev_perception.ops.bev.decode import BOX
from bev_perception.ops.greedy import MAX_BOXES, survivors

_CORNERS = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j])


def intersection_area(offset: Array, turn: Array, half_a: Array, half_b: Array) -> Array:
    """Of rectangle a, upright at the origin, and b, at the complex `offset` and angle `turn`.

    It integrates y dx round b with both coordinates clamped to a. Unlike polygon clipping this has
    no special cases, so shared edges and corners are safe.
    """
    outline = _CORNERS.real * half_b[:, :1] + 1j * _CORNERS.imag * half_b[:, 1:]
    start = offset[:, None] + outline * np.exp(1j * turn)[:, None]
    edge = np.roll(start, -1, axis=1) - start
    a, b = half_a[:, :1], half_a[:, 1:]

    def fraction(distance: Array, length: Array) -> Array:
        return np.clip(distance / np.where(length == 0, 1, length), 0, 1)

    x0, x1 = np.clip(start.real, -a, a), np.clip(start.real + edge.real, -a, a)
    y0, y1 = (start.imag + edge.imag * fraction(x - start.real, edge.real) for x in (x0, x1))
    enter, leave = np.sort([fraction(-b - y0, y1 - y0), fraction(b - y0, y1 - y0)], axis=0)
    middle = (enter + leave) / 2
    mean_y = middle * np.clip(y0, -b, b) + (1 - middle) * np.clip(y1, -b, b)
    return ((x0 - x1) * mean_y).sum(axis=1)


def rotated_nms_numpy(boxes: Array, class_scales: Array, max_iou: float) -> Array:
    boxes = boxes.view(BOX).reshape(-1)  # A graph passes them as rows of floats.
    keep = boxes["label"] >= 0
    centre = boxes["center"][:, :2] @ np.array([1, 1j])
    half = boxes["size"][:, :2].astype(float) * class_scales[boxes["label"], None] / 2
    yaw, reach, area = boxes["yaw"], np.hypot(*half.T), 4 * half.prod(axis=1)
    near = abs(centre[:, None] - centre) < reach[:, None] + reach
    i, j = np.nonzero(np.triu(near & keep[:, None] & keep, 1))
    offset = (centre[j] - centre[i]) * np.exp(-1j * yaw[i])
    shared = intersection_area(offset, yaw[j] - yaw[i], half[i], half[j])
    suppresses = np.zeros_like(near)
    suppresses[i, j] = shared > max_iou * (area[i] + area[j] - shared)
    return keep & survivors(suppresses)


@operator(takes=[FLOAT], gives=[INT])
def rotated_nms(program: Program, boxes: Buffer, class_scales: Array, max_iou: float) -> Buffer:
    count = boxes.shape[0]
    assert count <= MAX_BOXES
    keep = program.zeros((count,), np.int32)
    inputs = boxes, program.constant(class_scales.astype(np.float32)), float(max_iou)
    if not program.gpu:
        program.add_numpy(rotated_nms_numpy, *inputs, out=keep)
        return keep
    plugin, words = program.gpu.kernels("rotated_nms"), ceil(count / 32)
    suppresses = program.zeros((count, words), np.uint32)
    program.add(plugin.step("compare", count, 32 * words, *inputs, count, suppresses))
    program.add(plugin.step("sweep", 1, 32, boxes, suppresses, count, keep))
    return keep
