"""Picks SOLOv2's candidates: the best pairs of a grid cell and a class.

A cell's kernel is the convolution weights that SOLOv2 predicts there to make a mask.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from scipy.special import expit

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, REAL, operator
from bev_perception.compute.program import Buffer, Program
from bev_perception.ops.top_k import top_k

LEAST_SCORE = 0.1
_LEAST_AREAS = 8, 8, 16, 32, 32
"""The area, in pixels of the mask, that a mask from each of the five grids must exceed."""


def peaks_numpy(logits: Sequence[Array], classes: int) -> Array:
    """Return the scores [batch, cell, class] of all grids, with 0 where a neighbour's is higher."""
    scores = []
    for grid in logits:
        class_logits = grid[..., :classes]
        padded = np.pad(class_logits, ((0, 0), (1, 0), (1, 0), (0, 0)), "edge")
        left = padded[:, 1:, :-1]
        above = padded[:, :-1, 1:]
        above_left = padded[:, :-1, :-1]
        is_peak = class_logits >= np.max([left, above, above_left], axis=0)
        grid_scores = np.where(is_peak, expit(class_logits), 0)
        scores.append(grid_scores.reshape(len(grid), -1, classes))
    return np.hstack(scores)


def gather_numpy(scores: Array, best: Array, *kernels: Array) -> tuple[Array, Array]:
    """Return one image's kernels and candidates. `best` holds flat indices of scores, or -1."""
    kernels_by_grid = [grid.reshape(-1, grid.shape[2]) for grid in kernels]
    cell_counts = [len(grid_kernels) for grid_kernels in kernels_by_grid]
    cells, labels = np.divmod(best.clip(0), scores.shape[1])

    best_scores = np.where(best >= 0, scores[cells, labels], 0)
    least_areas = np.repeat(_LEAST_AREAS, cell_counts)[cells]
    candidates = np.column_stack([best_scores, labels, least_areas])
    return np.vstack(kernels_by_grid)[cells], candidates


@operator(takes=[[REAL] * 5, [REAL] * 5], gives=[REAL, FLOAT])
def mask_candidates(
    program: Program, logits: Sequence[Buffer], kernels: Sequence[Buffer], classes: int, count: int
) -> tuple[Buffer, Buffer]:
    """Pick the best `count` pairs of a cell and a class, and gather each cell's kernel.

    A pair counts if it scores above 0.1, and no lower than its class does in the cells to the
    left, above, and above to the left.

    Args:
        logits: [batch, side, side, channel] for each grid. It may have spare channels.
        kernels: [batch, side, side, channel] for each grid.

    Returns:
        gathered: [batch, count, channel], the kernel of each candidate.
        candidates: [batch, count, 3], the score, the class, and the area that the mask must exceed.
            Spare places score 0.
    """
    batch, _, _, channels = kernels[0].shape
    sides = [grid.shape[1] for grid in logits]
    *first_cells, cells = accumulate((side * side for side in sides), initial=0)
    scores = program.zeros((batch, cells, classes), np.float32)
    floor = program.constant(np.array([LEAST_SCORE], np.float32))
    gathered = program.zeros((batch, count, channels), program.feature_dtype)
    candidates = program.zeros((batch, count, 3), np.float32)
    outputs = gathered, candidates
    if not program.gpu:
        program.add_numpy(peaks_numpy, logits, classes, out=scores)
        best = top_k(program, scores, floor, count)
        program.add_each(gather_numpy, [scores, best, *kernels], out=outputs)
        return outputs

    module = program.kernels("mask_candidates")
    for grid, side, first_cell in zip(logits, sides, first_cells, strict=True):
        logit_channels = grid.shape[3]
        finding = grid, side, logit_channels, classes, first_cell, cells, scores
        program.add(module.over("find_peaks", side * side * classes, batch, *finding))

    best = top_k(program, scores, floor, count)
    assert channels % 8 == 0, "the kernel moves eight channels at once"
    octets = channels // 8
    grids = zip(kernels, sides, first_cells, _LEAST_AREAS, strict=True)
    for grid, side, first_cell, least_area in grids:
        source = grid, octets, side, first_cell, float(least_area)
        gathering = *source, scores, cells, classes, best, count, gathered, candidates
        program.add(module.over("gather_kernels", count * octets, batch, *gathering))
    return outputs
