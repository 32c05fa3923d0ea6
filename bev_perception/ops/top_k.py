"""The flat indices of each example's k largest values above a floor.

values: [batch, ...], in FP16 or FP32. floor: [1]. Output: [batch, k], by falling value and then
rising index, padded with -1. With the lengths of `segments`, it is [batch, segment, k].
"""

from collections.abc import Sequence
from itertools import pairwise
from math import ceil, prod

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, INT, REAL, operator
from bev_perception.compute.program import Buffer, Program

MAX_K = 1024
_BINS, _VALUES_PER_BLOCK = 4096, 8192


def top_k_numpy(values: Array, floor: Array, k: int) -> Array:
    above = np.flatnonzero(values > floor)
    if len(above) > k:
        above = np.flatnonzero(values >= np.partition(values.ravel()[above], -k)[-k])
    best = above[np.argsort(-values.ravel()[above], kind="stable")[:k]]
    return np.pad(best, (0, k - len(best)), constant_values=-1)


def _of_segments(values: Array, floor: Array, k: int, starts: Array) -> Array:
    best = np.array([top_k_numpy(values.ravel()[a:b], floor, k) for a, b in pairwise(starts)])
    return np.where(best < 0, -1, best + starts[:-1, None])


@operator(takes=[REAL, FLOAT], gives=[INT])
def top_k(
    program: Program, values: Buffer, floor: Buffer, k: int, segments: Sequence[int] = ()
) -> Buffer:
    assert k <= MAX_K
    batch, lengths = values.shape[0], segments or [prod(values.shape[1:])]
    indices = program.zeros((batch, len(segments), k) if segments else (batch, k), np.int32)
    starts = program.constant(np.cumsum([0, *lengths], dtype=np.int32))
    if not program.gpu:
        program.add_each(_of_segments, [values], floor, k, starts, out=indices)
        return indices
    plugin = program.gpu.kernels("top_k", K=k, FULL_PRECISION=int(values.dtype == np.float32))
    keys = program.zeros(values.shape, np.uint64)
    counts = program.zeros((batch, len(lengths), _BINS + 1), np.int32)
    blocks = max(ceil(max(lengths) / _VALUES_PER_BLOCK), 1), len(lengths), batch
    if max(lengths) > k:
        program.add(plugin.step("count_values", blocks, 1024, values, starts, floor, counts))
    program.add(plugin.step("gather_keys", blocks, 1024, values, starts, floor, counts, keys))
    program.add(plugin.step("select_keys", (1, *blocks[1:]), 1024, keys, starts, counts, indices))
    return indices
