"""Greedy non-maximum suppression of upright boxes."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, operator
from bev_perception.compute.program import Buffer, Program
from bev_perception.ops.greedy import survivors
from bev_perception.ops.top_k import top_k

REGION_VALUES = 7
"""The length of an output row: the image's index, x1, y1, x2, y2, the score and the list."""
_SPARE_ROW = -1, 0, 0, 0, 0, 0, 0
_THREADS_PER_WARP = 32


class Limits(NamedTuple):
    """The rules for which boxes take part in the suppression, and which come out of it."""

    k: int
    """The number of each list's best boxes that take part."""
    least_side: float
    """The width and the height below which a box is dropped."""
    max_iou: float
    """The IoU above which a box suppresses a worse one of its list."""
    wanted: int
    """The number of output rows for each image."""


def _areas(boxes: Array) -> Array:
    return (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)


def overlaps(a: Array, b: Array) -> tuple[Array, Array]:
    """Return the areas of the intersection and of the union of each box of `a` with each of `b`."""
    widths = np.minimum.outer(a[:, 2], b[:, 2]) - np.maximum.outer(a[:, 0], b[:, 0])
    heights = np.minimum.outer(a[:, 3], b[:, 3]) - np.maximum.outer(a[:, 1], b[:, 1])
    intersection = widths.clip(0) * heights.clip(0)
    union = np.add.outer(_areas(a), _areas(b)) - intersection
    return intersection, union


def suppress_numpy(boxes: Array, scores: Array, indices: Array, limits: Limits) -> Array:
    """Return the scores of one image's boxes at `indices` [list, k], with -inf for dropped ones."""
    kept_scores = np.full(indices.shape, -np.inf, np.float32)
    for list_indices, list_scores in zip(indices, kept_scores, strict=True):
        sides = boxes[list_indices, 2:] - boxes[list_indices, :2]
        large_enough = (sides >= np.float32(limits.least_side)).all(axis=1)
        places = np.flatnonzero(large_enough & (list_indices >= 0))
        if len(places) == 0:
            continue
        rivals = boxes[list_indices[places]]
        intersection, union = overlaps(rivals, rivals)
        suppresses = np.triu(intersection > np.float32(limits.max_iou) * union, 1)
        kept_places = places[survivors(suppresses)]
        list_scores[kept_places] = scores[list_indices[kept_places]]
    return kept_scores


def pick_numpy(boxes: Array, indices: Array, kept_scores: Array, best: Array) -> Array:
    """Return the output rows of a whole batch. `best` holds flat indices into [list, k], or -1."""
    images = np.broadcast_to(np.arange(len(best))[:, None], best.shape)
    lists, places = np.divmod(best, indices.shape[2])
    best_boxes = boxes[images, indices[images, lists, places]]
    best_scores = kept_scores[images, lists, places]
    picked = np.dstack([images, best_boxes, best_scores, lists])
    picked[best < 0] = _SPARE_ROW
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
    """Pick the best boxes of each image, after greedy suppression within each of its lists.

    Args:
        boxes: [batch, box, 4], as x1, y1, x2, y2.
        scores: [batch, box], in FP32.
        floor: [1], the score that a box must exceed to take part.
        lists: The length of each list. The boxes of one list follow those of the list before.

    Returns:
        picked: [batch, wanted, 7] by falling score. A row holds the image's index, the box, its
            score and its list. Spare rows have the index -1.
    """
    batch, box_count = scores.shape
    k, least_side, max_iou, wanted = limits
    indices = top_k(program, scores, floor, k, lists)
    kept_scores = program.zeros(indices.shape, np.float32)
    picked = program.zeros((batch, wanted, REGION_VALUES), np.float32)
    if not program.gpu:
        program.add_each(suppress_numpy, [boxes, scores, indices], limits, out=kept_scores)
        best = top_k(program, kept_scores, floor, wanted)
        program.add_numpy(pick_numpy, boxes, indices, kept_scores, best, out=picked)
        return picked

    kernels = program.kernels("box_nms")
    words = ceil(k / 32)  # Each box has a bit for each box of its list.
    suppresses = program.zeros((*indices.shape, words), np.uint32)

    blocks = words, len(lists), batch
    comparing = boxes, box_count, indices, k, float(least_side), float(max_iou), suppresses
    program.add(kernels.step("compare", blocks, _THREADS_PER_WARP * words, *comparing))

    blocks = 1, len(lists), batch
    sweeping = boxes, scores, box_count, indices, k, float(least_side), suppresses, kept_scores
    program.add(kernels.step("sweep", blocks, _THREADS_PER_WARP, *sweeping))

    best = top_k(program, kept_scores, floor, wanted)
    picking = boxes, box_count, indices, kept_scores, len(lists) * k, k, best, wanted, picked
    program.add(kernels.over("pick", wanted, batch, *picking))
    return picked
