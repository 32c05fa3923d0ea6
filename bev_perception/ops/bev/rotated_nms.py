"""The operator that suppresses 3D boxes by the overlap of their rotated footprints.

The NumPy form writes a point of the ground plane as the complex number x + iy.
"""

from math import ceil

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, INT, operator
from bev_perception.compute.program import Buffer, Program
from bev_perception.ops.bev.decode import BOX
from bev_perception.ops.greedy import MAX_BOXES, survivors

_CORNERS = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j])
"""The corners of a square whose half sides are 1, anticlockwise."""
_WARP_THREADS = 32
"""The threads of a warp, whose verdicts on as many boxes fill one 32-bit word."""


def intersection_area(offset: Array, turn: Array, half_a: Array, half_b: Array) -> Array:
    """Return the area that each pair of rectangles a and b shares.

    Rectangle a is upright at the origin, and b lies at the complex `offset` and the angle `turn`.
    `half_a` and `half_b` are [pair, 2], half of their sides.

    The area is the integral of y dx round b, with both coordinates clamped to a. Unlike polygon
    clipping this has no special cases, so shared edges and corners are safe.
    """
    # The four edges of b each run from `start` to `start + edge`.
    upright_b = _CORNERS.real * half_b[:, :1] + 1j * _CORNERS.imag * half_b[:, 1:]
    start = offset[:, None] + upright_b * np.exp(1j * turn)[:, None]
    edge = np.roll(start, -1, axis=1) - start
    x_limit = half_a[:, :1]
    y_limit = half_a[:, 1:]

    # The part of an edge that lies within a's range of x runs from (x0, y0) to (x1, y1).
    x0 = np.clip(start.real, -x_limit, x_limit)
    x1 = np.clip(start.real + edge.real, -x_limit, x_limit)
    y0 = start.imag + edge.imag * _fraction(x0 - start.real, edge.real)
    y1 = start.imag + edge.imag * _fraction(x1 - start.real, edge.real)

    # Along that part, the clamped y is constant, then linear, and then constant again.
    crossings = [_fraction(-y_limit - y0, y1 - y0), _fraction(y_limit - y0, y1 - y0)]
    enter, leave = np.sort(crossings, axis=0)
    middle = (enter + leave) / 2
    first_y = np.clip(y0, -y_limit, y_limit)
    last_y = np.clip(y1, -y_limit, y_limit)
    mean_y = middle * first_y + (1 - middle) * last_y
    return ((x0 - x1) * mean_y).sum(axis=1)


def _fraction(distance: Array, length: Array) -> Array:
    """Return `distance / length`, clamped between 0 and 1. A length of zero counts as 1."""
    return np.clip(distance / np.where(length == 0, 1, length), 0, 1)


def rotated_nms_numpy(boxes: Array, class_scales: Array, max_iou: float) -> Array:
    """Compute `rotated_nms` on the CPU, as booleans."""
    boxes = boxes.view(BOX).reshape(-1)  # An ONNX graph passes them as rows of floats.
    valid = boxes["label"] >= 0
    centre = boxes["center"][:, :2] @ np.array([1, 1j])
    half_sides = boxes["size"][:, :2].astype(float) * class_scales[boxes["label"], None] / 2
    yaw = boxes["yaw"]
    area = 4 * half_sides.prod(axis=1)

    # Two footprints can overlap only if the circles round them do.
    radius = np.hypot(*half_sides.T)
    near = abs(centre[:, None] - centre) < radius[:, None] + radius
    earlier, later = np.nonzero(np.triu(near & valid[:, None] & valid, 1))

    # Each later box is placed in the axes of the earlier one.
    offset = (centre[later] - centre[earlier]) * np.exp(-1j * yaw[earlier])
    turn = yaw[later] - yaw[earlier]
    shared = intersection_area(offset, turn, half_sides[earlier], half_sides[later])
    union = area[earlier] + area[later] - shared

    suppresses = np.zeros_like(near)
    suppresses[earlier, later] = shared > max_iou * union
    return valid & survivors(suppresses)


@operator(takes=[FLOAT], gives=[INT])
def rotated_nms(program: Program, boxes: Buffer, class_scales: Array, max_iou: float) -> Buffer:
    """Suppress greedily, across classes, each box whose footprint overlaps a better one's.

    boxes: [k] of BOX, by falling score. Those with the label -1 take no part.
    class_scales: [class], the factor by which a footprint is scaled first.
    max_iou: the largest intersection over union at which both boxes stay.
    Output: [k], 1 for the boxes kept.
    """
    count = boxes.shape[0]
    assert count <= MAX_BOXES
    keep = program.zeros((count,), np.int32)
    scales_buffer = program.constant(class_scales.astype(np.float32))
    inputs = boxes, scales_buffer, float(max_iou)
    if not program.gpu:
        program.add_numpy(rotated_nms_numpy, *inputs, out=keep)
        return keep

    kernels = program.gpu.kernels("rotated_nms")
    words = ceil(count / _WARP_THREADS)
    suppresses = program.zeros((count, words), np.uint32)
    program.add(kernels.step("compare", count, _WARP_THREADS * words, *inputs, count, suppresses))
    program.add(kernels.step("sweep", 1, _WARP_THREADS, boxes, suppresses, count, keep))
    return keep
