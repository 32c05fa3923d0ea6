"""SOLOv2's best pairs of a cell and a class, with each cell's kernel.

A pair counts if it scores above 0.1, and no lower than in the cells to its left, above, and both.
logits and kernels: for each grid [batch, side, side, channel]. Logits may have spare channels.
Outputs: kernels [batch, count, channel], and candidates [batch, count, 3]: the score, the class and
the area that the mask must exceed. Spare places score 0.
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


def peaks_numpy(logits: Sequence[Array], classes: int) -> Array:
    scores = []
    for own in (grid[..., :classes] for grid in logits):
        padded = np.pad(own, ((0, 0), (1, 0), (1, 0), (0, 0)), "edge")
        rivals = np.max([padded[:, 1:, :-1], padded[:, :-1, 1:], padded[:, :-1, :-1]], axis=0)
        scores.append(np.where(own >= rivals, expit(own), 0).reshape(len(own), -1, classes))
    return np.hstack(scores)


def gather_numpy(scores: Array, best: Array, *kernels: Array) -> tuple[Array, Array]:
    rows = [grid.reshape(-1, grid.shape[2]) for grid in kernels]
    cells, labels = np.divmod(best.clip(0), scores.shape[1])
    areas = np.repeat(_LEAST_AREAS, [len(each) for each in rows])[cells]
    return np.vstack(rows)[cells], np.column_stack(
        [scores[cells, labels] * (best >= 0), labels, areas]
    )


@operator(takes=[[REAL] * 5, [REAL] * 5], gives=[REAL, FLOAT])
def mask_candidates(
    program: Program, logits: Sequence[Buffer], kernels: Sequence[Buffer], classes: int, count: int
) -> tuple[Buffer, Buffer]:
    (batch, _, _, channels), sides = kernels[0].shape, [grid.shape[1] for grid in logits]
    *firsts, cells = accumulate((side * side for side in sides), initial=0)
    scores = program.zeros((batch, cells, classes), np.float32)
    floor = program.constant(np.array([LEAST_SCORE], np.float32))
    gathered = program.zeros((batch, count, channels), program.feature_dtype)
    outputs = gathered, program.zeros((batch, count, 3), np.float32)
    if not program.gpu:
        program.add_numpy(peaks_numpy, logits, classes, out=scores)
        best = top_k(program, scores, floor, count)
        program.add_each(gather_numpy, [scores, best, *kernels], out=outputs)
        return outputs
    plugin, octets = program.kernels("mask_candidates"), channels // 8
    for grid, side, first in zip(logits, sides, firsts, strict=True):
        finding = grid, side, grid.shape[3], classes, first, cells, scores
        program.add(plugin.over("find_peaks", side * side * classes, batch, *finding))
    chosen = scores, cells, classes, top_k(program, scores, floor, count), count
    for grid, side, first, area in zip(kernels, sides, firsts, _LEAST_AREAS, strict=True):
        gathering = grid, octets, side, first, float(area), *chosen, *outputs
        program.add(plugin.over("gather_kernels", count * octets, batch, *gathering))
    return outputs
