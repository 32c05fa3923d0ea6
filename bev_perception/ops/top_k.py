"""The operator that selects each example's k largest values above a floor."""

from collections.abc import Sequence
from itertools import pairwise
from math import ceil, prod

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, INT, REAL, operator
from bev_perception.compute.program import Buffer, Program

_THREADS = 1024
"""The size of a block, which is THREADS in top_k.cu."""
_HISTOGRAM_BINS = 4096
"""The size of a segment's histogram, which is BINS in top_k.cu."""
_VALUES_PER_BLOCK = 8192

MAX_K = _THREADS
"""The largest k. One block sorts the selected values, with a thread for each."""


def top_k_numpy(values: Array, floor: Array, k: int) -> Array:
    """Return the flat indices of the k largest values above the floor, padded with -1."""
    flat = values.ravel()
    candidates = np.flatnonzero(values > floor)
    if len(candidates) > k:
        kth_largest = np.partition(flat[candidates], -k)[-k]
        candidates = np.flatnonzero(values >= kth_largest)
    order = np.argsort(-flat[candidates], kind="stable")
    best = candidates[order[:k]]
    return np.pad(best, (0, k - len(best)), constant_values=-1)


def _top_k_of_segments(values: Array, floor: Array, k: int, starts: Array) -> Array:
    """Return [segment, k] indices into one example. `starts` ends with the last segment's end."""
    flat = values.ravel()
    best = np.array([top_k_numpy(flat[start:end], floor, k) for start, end in pairwise(starts)])
    return np.where(best < 0, -1, best + starts[:-1, None])


@operator(takes=[REAL, FLOAT], gives=[INT])
def top_k(
    program: Program, values: Buffer, floor: Buffer, k: int, segments: Sequence[int] = ()
) -> Buffer:
    """Select the flat indices of each example's k largest values above a floor.

    values: [batch, ...], in FP16 or FP32.
    floor: [1].
    segments: the lengths of successive parts of an example, if each part is to have its own k.
    Output: [batch, k], or [batch, segment, k] with segments. The indices are ordered by falling
    value and then by rising index, and padded with -1.
    """
    assert k <= MAX_K
    batch = values.shape[0]
    if segments:
        lengths = segments
        indices = program.zeros((batch, len(segments), k), np.int32)
    else:
        lengths = [prod(values.shape[1:])]
        indices = program.zeros((batch, k), np.int32)
    starts = program.constant(np.cumsum([0, *lengths], dtype=np.int32))
    if not program.gpu:
        program.add_each(_top_k_of_segments, [values], floor, k, starts, out=indices)
        return indices

    # `Real` follows the values, which may be FP32 in an FP16 program.
    full_precision = values.dtype == np.float32
    kernels = program.gpu.kernels("top_k", K=k, FULL_PRECISION=int(full_precision))
    keys = program.zeros(values.shape, np.uint64)
    # Each segment's histogram is followed by the number of keys that were gathered.
    counts = program.zeros((batch, len(lengths), _HISTOGRAM_BINS + 1), np.int32)

    longest = max(lengths)
    blocks_per_segment = max(ceil(longest / _VALUES_PER_BLOCK), 1)
    blocks = blocks_per_segment, len(lengths), batch
    if longest > k:
        program.add(kernels.step("count_values", blocks, _THREADS, values, starts, floor, counts))
    program.add(kernels.step("gather_keys", blocks, _THREADS, values, starts, floor, counts, keys))
    single_blocks = 1, len(lengths), batch
    program.add(kernels.step("select_keys", single_blocks, _THREADS, keys, starts, counts, indices))
    return indices
