"""Scores SOLOv2's masks, and decays each by its overlap with better ones of its class.

A mask is where its logits are positive. Its score is multiplied by its mean probability there, or
is 0 if it is too small. Only the best `ranks` keep one.
logits: [batch, mask, pixel], with a multiple of 64 pixels. candidates: as of mask_candidates.py.
Output: scores [batch, mask].
"""

import numpy as np
from scipy.special import expit

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, REAL, operator
from bev_perception.compute.program import Buffer, Program
from bev_perception.ops.top_k import top_k


def measure_numpy(logits: Array, candidates: Array) -> Array:
    scores = np.zeros(len(logits))
    for mask in np.flatnonzero(candidates[:, 0] > 0):
        if len(inside := logits[mask][logits[mask] > 0]) > candidates[mask, 2]:
            scores[mask] = candidates[mask, 0] * expit(inside).mean()
    return scores


def decay_numpy(
    logits: Array, candidates: Array, scores: Array, ranked: Array, linear: bool
) -> Array:
    ranked, decayed = ranked[ranked >= 0], np.zeros(len(scores))
    for label in np.unique(candidates[ranked, 1]):
        own = ranked[candidates[ranked, 1] == label]
        masks = (logits[own] > 0).astype(np.float32)
        shared = (masks @ masks.T).astype(float)
        iou = np.triu(shared / (np.add.outer(shared.diagonal(), shared.diagonal()) - shared), 1)
        # Only an IoU above the better mask's own largest decays, which also keeps 0 / 0 out.
        largest = np.minimum(iou.max(axis=0)[:, None], iou)
        ratio = np.divide(1 - iou, 1 - largest, np.ones_like(iou), where=iou > largest)
        factors = ratio if linear else np.exp(-2 * (iou**2 - largest**2))
        decayed[own] = scores[own] * factors.min(axis=0)
    return decayed


@operator(takes=[REAL, FLOAT], gives=[FLOAT])
def matrix_nms(
    program: Program, logits: Buffer, candidates: Buffer, ranks: int, linear: bool = False
) -> Buffer:
    batch, count, pixels = logits.shape
    assert pixels % 64 == 0
    scores, decayed = (program.zeros((batch, count), np.float32) for _ in range(2))
    zero = program.zeros((1,), np.float32)
    if not program.gpu:
        program.add_each(measure_numpy, [logits, candidates], out=scores)
        ranked = top_k(program, scores, zero, ranks)
        program.add_each(decay_numpy, [logits, candidates, scores, ranked], linear, out=decayed)
        return decayed
    plugin, areas = program.kernels("matrix_nms"), program.zeros((batch, count), np.int32)
    bits = program.zeros((batch, count, pixels // 64), np.uint64)
    measuring = logits, pixels // 8, candidates, bits, areas, scores
    program.add(plugin.step("measure", (count, batch), 256, *measuring))
    ranked = top_k(program, scores, zero, ranks)
    ious = program.zeros((batch, ranks, ranks), np.float32), program.zeros((batch, ranks), "f4")
    overlapping = bits, pixels // 64, areas, candidates, count, ranked, *ious
    program.add(plugin.step("overlap", (ranks, batch), 512, *overlapping))
    program.add(plugin.over("clear", count, batch, count, decayed))
    decaying = *ious, ranked, ranks, count, int(linear), scores, decayed
    program.add(plugin.over("decay", 32 * ranks, batch, *decaying))
    return decayed
