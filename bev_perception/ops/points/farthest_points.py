"""Farthest point sampling that gives the same indices as the original PVN3D."""

from math import ceil

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, INT, operator
from bev_perception.compute.program import Buffer, Program
from bev_perception.ops.points.distances import squared_length

_LEAST_SQUARED_RANGE = np.float32(1e-3)
"""The squared distance from the origin, (3.2 cm)², below which a point is no candidate."""
_NO_CANDIDATE = -1
_FAR = 1e10
"""A candidate's squared distance to the samples before there are any."""
_MOST_ORIGINAL_THREADS = 512

_WARPS = 32
_THREADS = 32 * _WARPS
_BYTES_PER_POINT = 18
"""The kernel's working memory for each point: four floats and a short index."""
_STATIC_SHARED_BYTES = 4096
"""The shared memory that is set aside for the kernel's own arrays."""
_MOST_CELL_BITS = 6


def _tie_bits(points: int) -> int:
    """Return how many low bits of an index name its thread in the original's kernel."""
    return min(points, _MOST_ORIGINAL_THREADS).bit_length() - 1


def _tie_order(points: int) -> Array:
    """Return the indices of the points in the order in which they win ties."""
    indices = np.arange(points)
    low_bits = [(indices >> bit) & 1 for bit in reversed(range(_tie_bits(points)))]
    return np.lexsort([indices, *low_bits])  # The last key, bit 0, counts most.


def _cell_bits(points: int) -> int:
    """Return the bits along each axis of the grid by which the kernel sorts the points."""
    # The cells' counters borrow the memory of the points' four floats.
    most_cells = 4 * points
    return min((most_cells.bit_length() - 1) // 3, _MOST_CELL_BITS)


def farthest_points_numpy(xyz: Array, samples: int) -> tuple[Array, Array]:
    """Return the indices and the coordinates of one cloud's samples."""
    # In this order, the first maximum is the one that wins the tie.
    order = _tie_order(len(xyz))
    x, y, z = np.ascontiguousarray(xyz[order].T)
    at_origin = squared_length(x, y, z) < _LEAST_SQUARED_RANGE
    to_samples = np.where(at_origin, _NO_CANDIDATE, _FAR).astype(np.float32)

    picked = np.zeros(samples, int)
    for sample in range(1, samples):
        last = picked[sample - 1]
        dx = x - x[last]
        near = np.flatnonzero(dx * dx <= to_samples)  # The last sample brings no others nearer.
        to_last = squared_length(dx[near], y[near] - y[last], z[near] - z[last])
        to_samples[near] = np.minimum(to_samples[near], to_last)
        picked[sample] = to_samples.argmax()

    indices = order[picked]
    return indices, xyz[indices]


@operator(takes=[FLOAT], gives=[INT, FLOAT])
def farthest_points(program: Program, xyz: Buffer, samples: int) -> tuple[Buffer, Buffer]:
    """Sample point 0, and then again and again the point farthest from the samples so far.

    Points within 3.2 cm of the origin are no candidates, and indices repeat once the distinct ones
    run out. Ties go by the reversed low bits of the index, and then by the index.

    Args:
        xyz: [batch, point, 3].

    Returns:
        indices: [batch, sample].
        sampled: [batch, sample, 3], the points at those indices.
    """
    batch, points, _ = xyz.shape
    indices = program.zeros((batch, samples), np.int32)
    sampled = program.zeros((batch, samples, 3), np.float32)
    if not program.gpu:
        program.add_each(farthest_points_numpy, [xyz], samples, out=(indices, sampled))
        return indices, sampled

    working_bytes = _BYTES_PER_POINT * points
    in_shared_memory = working_bytes + _STATIC_SHARED_BYTES <= program.gpu.shared_bytes
    if in_shared_memory:
        shared_bytes = working_bytes
        scratch_batch = 0
    else:
        shared_bytes = 0
        scratch_batch = batch

    kernels = program.kernels(
        "farthest_points",
        POINTS=points,
        WARPS=_WARPS,
        PER_LANE=ceil(points / (32 * _THREADS)),  # Each thread watches 32 * PER_LANE points.
        CELL_BITS=_cell_bits(points),
        TIE_BITS=_tie_bits(points),
        IN_SHARED_MEMORY=int(in_shared_memory),
    )
    scratch = program.zeros((scratch_batch, 2 * points, 4), np.float32)
    arguments = xyz, samples, scratch, indices, sampled
    step = kernels.step("farthest_points", batch, _THREADS, *arguments, shared_bytes=shared_bytes)
    program.add(step)
    return indices, sampled
