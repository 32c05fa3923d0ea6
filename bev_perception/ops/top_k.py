"""The flat indices of the k largest values above a floor.

floor: [1]. Output: [k], by falling value and then rising index, padded with -1.
"""

from math import ceil, prod

import numpy as np

from bev_perception.arrays import Array
from bev_perception.ops.program import Buffer, Program

MAX_K = 1024


def top_k_numpy(values: Array, floor: Array, k: int) -> Array:
    above = np.flatnonzero(values > floor)
    best = above[np.argsort(-values.ravel()[above], kind="stable")[:k]]
    return np.pad(best, (0, k - len(best)), constant_values=-1)


def top_k(program: Program, values: Buffer, floor: Buffer, k: int) -> Buffer:
    assert k <= MAX_K
    indices = program.zeros((k,), np.int32)
    if not program.gpu:
        program.add_numpy(top_k_numpy, values, floor, k, out=indices)
        return indices
    plugin, size = program.gpu.plugin("top_k", K=k), prod(values.shape)
    keys, count = program.zeros((size,), np.uint64), program.zeros((1,), np.uint32)
    blocks = max(ceil(size / 256), 1)
    program.add(plugin.step("gather_keys", blocks, 256, values, size, floor, keys, count))
    program.add(plugin.step("select_keys", 1, MAX_K, keys, count, indices))
    return indices
