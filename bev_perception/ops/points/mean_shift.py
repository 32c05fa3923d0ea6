"""Finds the mode of each group's votes under a Gaussian kernel.

The climb to the mode starts from the winner: the first vote that has the most others within the
bandwidth. The original PVN3D climbs from every vote, and then keeps only the winner's mode.
"""

from math import ceil

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, INT, operator
from bev_perception.compute.program import Buffer, Program
from bev_perception.ops.points.distances import neighbour_rows, squared_length
from bev_perception.ops.points.sort_votes import sort_votes

_MOST_STEPS = 301
_LEAST_STEP = 1e-5
"""The share of the bandwidth below which a step ends the climb."""
_THREADS_PER_VOTE = 8
"""The threads that count one vote's neighbours, which mean_shift.cu calls TEAM."""
_THREADS_PER_BLOCK = 256


def _winner(votes: Array, bandwidth: float) -> Array:
    """Return the first vote that has the most others within the bandwidth."""
    counts = [np.count_nonzero(rows, axis=1) for rows in neighbour_rows(votes, bandwidth)]
    return votes[np.concatenate(counts).argmax()]


def _climb(votes: Array, start: Array, bandwidth: float) -> Array:
    """Return the mode of the votes that mean shift reaches from `start`."""
    mode = start
    for _ in range(_MOST_STEPS):
        squared_distances = np.square(votes - mode, dtype=float).sum(axis=1)
        weights = np.exp(squared_distances / -2 / bandwidth**2)
        previous = mode
        mode = weights @ votes / weights.sum()
        if np.linalg.norm(mode - previous) < _LEAST_STEP * bandwidth:
            break
    return mode


def mean_shift_numpy(
    votes: Array, groups: Array, count: int, bandwidth: float, tolerance: float
) -> tuple[Array, Array, Array]:
    """Return the modes, their support and the inliers of one cloud."""
    landmarks, points, _ = votes.shape
    groups = groups.ravel()
    modes = np.zeros((count, landmarks, 3))
    support = np.zeros((count, landmarks, 2), int)
    inliers = np.full((landmarks, points), -1)
    for group in np.unique(groups[groups >= 0]):
        members = groups == group
        for landmark in range(landmarks):
            group_votes = votes[landmark, members]
            winner = _winner(group_votes, bandwidth)
            mode = _climb(group_votes, winner, bandwidth)
            is_inlier = squared_length(*(group_votes - winner).T) < np.float32(bandwidth) ** 2
            agrees = np.linalg.norm(group_votes - mode, axis=1) < tolerance
            modes[group, landmark] = mode
            support[group, landmark] = is_inlier.sum(), agrees.sum()
            inliers[landmark, members] = np.where(is_inlier, group, -1)
    return modes, support, inliers


@operator(takes=[FLOAT, INT], gives=[FLOAT, INT, INT])
def mean_shift(
    program: Program, votes: Buffer, groups: Buffer, count: int, bandwidth: float, tolerance: float
) -> tuple[Buffer, Buffer, Buffer]:
    """Find where each of `count` groups puts each landmark: a keypoint, or the object's centre.

    Args:
        votes: [batch, landmark, point, 3].
        groups: [batch, point], each point's group, or -1 for a point that does not vote.

    Returns:
        modes: [batch, group, landmark, 3], or zeros for an empty group.
        support: [batch, group, landmark, 2], the number of inliers and the number of votes within
            `tolerance` of the mode, or zeros for an empty group.
        inliers: [batch, landmark, point], the group of each vote that is within the bandwidth of
            its winner, and -1 for the others.
    """
    batch, landmarks, points, _ = votes.shape
    modes = program.zeros((batch, count, landmarks, 3), np.float32)
    support = program.zeros((batch, count, landmarks, 2), np.int32)
    inliers = program.zeros((batch, landmarks, points), np.int32)
    outputs = modes, support, inliers
    bandwidth = float(bandwidth)
    tolerance = float(tolerance)
    if not program.gpu:
        settings = count, bandwidth, tolerance
        program.add_each(mean_shift_numpy, [votes, groups], *settings, out=outputs)
        return outputs

    kernels = program.kernels("mean_shift")
    sorted_votes, ranges = sort_votes(program, votes, groups, count)
    neighbours = program.zeros((batch, landmarks, points), np.int32)

    blocks = ceil(points * _THREADS_PER_VOTE / _THREADS_PER_BLOCK), landmarks, batch
    counting = sorted_votes, groups, points, ranges, count, bandwidth, neighbours, inliers
    program.add(kernels.step("count_neighbours", blocks, _THREADS_PER_BLOCK, *counting))

    blocks = count, landmarks, batch
    climbing = sorted_votes, neighbours, points, ranges, bandwidth, tolerance, *outputs
    program.add(kernels.step("climb", blocks, _THREADS_PER_BLOCK, *climbing))
    return outputs
