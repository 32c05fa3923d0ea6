"""Scores SOLOv2's masks, and decays each score by the overlap with better masks of its class."""

import numpy as np
from scipy.special import expit

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, REAL, operator
from bev_perception.compute.program import Buffer, Program
from bev_perception.ops.top_k import top_k

_PIXELS_PER_WORD = 64
"""The pixels of a mask that the kernels pack into one integer."""

# This many threads work on one mask in each kernel.
_MEASURE_THREADS = 256
_OVERLAP_THREADS = 512
_DECAY_THREADS = 32


def measure_numpy(logits: Array, candidates: Array) -> Array:
    """Return the scores of one image's masks before the decay."""
    candidate_scores, _, least_areas = candidates.T
    scores = np.zeros(len(logits))
    for mask in np.flatnonzero(candidate_scores > 0):
        inside = logits[mask][logits[mask] > 0]
        if len(inside) > least_areas[mask]:
            scores[mask] = candidate_scores[mask] * expit(inside).mean()
    return scores


def _ious_with_worse(logits: Array) -> Array:
    """Return the IoUs [better, worse] of masks that come best first, and 0 for the other pairs."""
    masks = (logits > 0).astype(np.float32)
    intersection = (masks @ masks.T).astype(float)
    areas = intersection.diagonal()
    union = np.add.outer(areas, areas) - intersection
    return np.triu(intersection / union, 1)


def _decay_factors(iou: Array, linear: bool) -> Array:
    """Return the factor of each mask's score: the least that any better mask gives it."""
    # Only an IoU above the better mask's own largest decays, which also keeps 0 / 0 out.
    largest = np.minimum(iou.max(axis=0)[:, None], iou)
    if linear:
        factors = np.divide(1 - iou, 1 - largest, out=np.ones_like(iou), where=iou > largest)
    else:
        factors = np.exp(-2 * (iou**2 - largest**2))
    return factors.min(axis=0)


def decay_numpy(
    logits: Array, candidates: Array, scores: Array, ranked: Array, linear: bool
) -> Array:
    """Return one image's decayed scores. `ranked` lists its best masks, padded with -1."""
    ranked = ranked[ranked >= 0]
    labels = candidates[ranked, 1]
    decayed = np.zeros(len(scores))
    for label in np.unique(labels):
        rivals = ranked[labels == label]
        iou = _ious_with_worse(logits[rivals])
        decayed[rivals] = scores[rivals] * _decay_factors(iou, linear)
    return decayed


@operator(takes=[REAL, FLOAT], gives=[FLOAT])
def matrix_nms(
    program: Program, logits: Buffer, candidates: Buffer, ranks: int, linear: bool = False
) -> Buffer:
    """Score each mask, and decay its score by its overlap with better masks of its class.

    A mask is where its logits are positive. Its candidate's score is multiplied by its mean
    probability there, or becomes 0 if the mask is too small.

    Args:
        logits: [batch, mask, pixel], with a multiple of 64 pixels.
        candidates: [batch, mask, 3], as `mask_candidates` gives them.
        ranks: The number of best masks that keep a score.
        linear: Whether the decay is linear in the IoU, rather than Gaussian.

    Returns:
        decayed: [batch, mask], the scores.
    """
    batch, masks, pixels = logits.shape
    assert pixels % _PIXELS_PER_WORD == 0
    scores = program.zeros((batch, masks), np.float32)
    decayed = program.zeros((batch, masks), np.float32)
    floor = program.zeros((1,), np.float32)
    if not program.gpu:
        program.add_each(measure_numpy, [logits, candidates], out=scores)
        ranked = top_k(program, scores, floor, ranks)
        program.add_each(decay_numpy, [logits, candidates, scores, ranked], linear, out=decayed)
        return decayed

    kernels = program.kernels("matrix_nms")
    octets = pixels // 8
    words = pixels // _PIXELS_PER_WORD
    areas = program.zeros((batch, masks), np.int32)
    bits = program.zeros((batch, masks, words), np.uint64)
    measuring = logits, octets, candidates, bits, areas, scores
    program.add(kernels.step("measure", (masks, batch), _MEASURE_THREADS, *measuring))

    ranked = top_k(program, scores, floor, ranks)
    ious = program.zeros((batch, ranks, ranks), np.float32)
    largest_ious = program.zeros((batch, ranks), np.float32)
    overlapping = bits, words, areas, candidates, masks, ranked, ious, largest_ious
    program.add(kernels.step("overlap", (ranks, batch), _OVERLAP_THREADS, *overlapping))

    program.add(kernels.over("clear", masks, batch, masks, decayed))
    decaying = ious, largest_ious, ranked, ranks, masks, int(linear), scores, decayed
    program.add(kernels.over("decay", _DECAY_THREADS * ranks, batch, *decaying))
    return decayed
