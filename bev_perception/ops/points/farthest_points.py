"""Farthest point sampling, with the original's indices.

xyz: [batch, point, 3]. Outputs: indices [batch, sample], and those points [batch, sample, 3].
The first sample is point 0. Points within 3.2 cm of the origin are no candidates, and indices
repeat once the distinct ones run out. Ties go by the reversed low bits of the index, then by index.
"""

from math import ceil

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, INT, operator
from bev_perception.compute.program import Buffer, Program
from bev_perception.ops.points.distances import squared_length

_WARPS = 32
_STATIC_SHARED_BYTES = 4096


def _tie_bits(points: int) -> int:
    return min(points, 512).bit_length() - 1


def farthest_points_numpy(xyz: Array, samples: int) -> tuple[Array, Array]:
    index, bits = np.arange(len(xyz)), _tie_bits(len(xyz))
    by_rank = np.lexsort([index, *(index >> bit & 1 for bit in reversed(range(bits)))])
    x, y, z = np.ascontiguousarray(xyz[by_rank].T)
    distance = np.where(squared_length(x, y, z) < np.float32(1e-3), -1, 1e10).astype(np.float32)
    ranks = np.zeros(samples, int)
    for sample in range(1, samples):
        last = ranks[sample - 1]
        dx = x - x[last]
        near = np.flatnonzero(dx * dx <= distance)
        to_last = squared_length(dx[near], y[near] - y[last], z[near] - z[last])
        distance[near] = np.minimum(distance[near], to_last)
        ranks[sample] = distance.argmax()
    return by_rank[ranks], xyz[by_rank[ranks]]


@operator(takes=[FLOAT], gives=[INT, FLOAT])
def farthest_points(program: Program, xyz: Buffer, samples: int) -> tuple[Buffer, Buffer]:
    batch, points, _ = xyz.shape
    outputs = program.zeros((batch, samples), np.int32), program.zeros((batch, samples, 3), "f4")
    if not program.gpu:
        program.add_each(farthest_points_numpy, [xyz], samples, out=outputs)
        return outputs
    needed = 18 * points  # Four floats and a short index for each.
    fits = needed + _STATIC_SHARED_BYTES <= program.gpu.shared_bytes
    plugin = program.kernels(
        "farthest_points",
        POINTS=points,
        WARPS=_WARPS,
        PER_LANE=ceil(points / (32 * 32 * _WARPS)),
        CELL_BITS=min(((4 * points).bit_length() - 1) // 3, 6),  # The cells borrow those floats.
        TIE_BITS=_tie_bits(points),
        IN_SHARED_MEMORY=int(fits),
    )
    scratch = program.zeros((0 if fits else batch, 2 * points, 4), np.float32)
    arguments = xyz, samples, scratch, *outputs
    program.add(
        plugin.step("farthest_points", batch, 32 * _WARPS, *arguments, shared_bytes=needed * fits)
    )
    return outputs
