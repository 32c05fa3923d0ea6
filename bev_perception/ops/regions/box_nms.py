"""The best upright boxes of each image, after greedy suppression within each of its lists.

boxes: [batch, box, 4], as x1, y1, x2, y2. scores: [batch, box], in FP32. The boxes come in runs of
the lengths in `lists`, of which the best `k` above `floor` take part, unless a side is too short.
Output: [batch, wanted, 7] by falling score: the image's index, the box, its score and its list.
Spare rows have the index -1.
"""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, operator
from bev_perception.compute.program import Buffer, Program
from bev_perception.ops.greedy import survivors
from bev_perception.ops.top_k import top_k


class Limits(NamedTuple):
    k: int
    least_side: float
    max_iou: float
    wanted: int


def overlaps(a: Array, b: Array) -> tuple[Array, Array]:
    """The areas of each pair's intersection and union."""
    across, down = (
        np.minimum.outer(a[:, axis + 2], b[:, axis + 2]) - np.maximum.outer(a[:, axis], b[:, axis])
        for axis in (0, 1)
    )
    shared = across.clip(0) * down.clip(0)
    return shared, np.add.outer(*((x[:, 2:] - x[:, :2]).prod(axis=1) for x in (a, b))) - shared


def suppress_numpy(boxes: Array, scores: Array, indices: Array, limits: Limits) -> Array:
    kept = np.full(indices.shape, -np.inf, np.float32)
    for listed, row in zip(indices, kept, strict=True):
        large = (boxes[listed, 2:] - boxes[listed, :2] >= np.float32(limits.least_side)).all(axis=1)
        if len(places := np.flatnonzero(large & (listed >= 0))):
            shared, union = overlaps(boxes[listed[places]], boxes[listed[places]])
            places = places[survivors(np.triu(shared > np.float32(limits.max_iou) * union, 1))]
            row[places] = scores[listed[places]]
    return kept


def pick_numpy(boxes: Array, indices: Array, kept: Array, best: Array) -> Array:
    example, (lists, places) = np.arange(len(best))[:, None], np.divmod(best, indices.shape[2])
    where = example, lists, places
    picked = np.dstack([example + 0 * best, boxes[example, indices[where]], kept[where], lists])
    picked[best < 0] = -1, 0, 0, 0, 0, 0, 0
    return picked


@operator(takes=[FLOAT, FLOAT, FLOAT], gives=[FLOAT])
def box_nms(
    program: Program,
    boxes: Buffer,
    scores: Buffer,
    floor: Buffer,
    lists: Sequence[int],
    limits: Limits,
) -> Buffer:
    (batch, count), (k, least_side, max_iou, wanted) = scores.shape, limits
    indices = top_k(program, scores, floor, k, lists)
    kept, picked = program.zeros(indices.shape, "f4"), program.zeros((batch, wanted, 7), "f4")
    if not program.gpu:
        program.add_each(suppress_numpy, [boxes, scores, indices], limits, out=kept)
        best = top_k(program, kept, floor, wanted)
        program.add_numpy(pick_numpy, boxes, indices, kept, best, out=picked)
        return picked
    plugin, words = program.kernels("box_nms"), ceil(k / 32)
    suppresses, listed = program.zeros((*indices.shape, words), np.uint32), (count, indices, k)
    comparing = boxes, *listed, float(least_side), float(max_iou), suppresses
    program.add(plugin.step("compare", (words, len(lists), batch), 32 * words, *comparing))
    sweeping = boxes, scores, *listed, float(least_side), suppresses, kept
    program.add(plugin.step("sweep", (1, len(lists), batch), 32, *sweeping))
    best = top_k(program, kept, floor, wanted)
    picking = boxes, count, indices, kept, len(lists) * k, k, best, wanted, picked
    program.add(plugin.over("pick", wanted, batch, *picking))
    return picked
