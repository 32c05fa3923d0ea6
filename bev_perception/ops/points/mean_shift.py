"""The mode of each group's votes under a Gaussian kernel.

It is climbed to from the winner: the first vote that has the most others within the bandwidth.
The original climbs from every vote, and then keeps only this one.

votes: [batch, set, point, 3]. groups: [batch, point], or -1 for a point that does not vote.
Outputs: modes [batch, group, set, 3]; support [batch, group, set, 2], the number of inliers and of
votes within `tolerance` of the mode; and inliers [batch, set, point], the group of each vote
within the bandwidth of its winner, and else -1. An empty group has zeros.
"""

from itertools import product
from math import ceil

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, INT, operator
from bev_perception.compute.program import Buffer, Program
from bev_perception.ops.points.distances import neighbour_rows, squared_length
from bev_perception.ops.points.sorted_votes import sorted_votes

_MOST_STEPS = 301
_TEAM, _THREADS = 8, 256


def mean_shift_numpy(
    votes: Array, groups: Array, count: int, bandwidth: float, tolerance: float
) -> tuple[Array, Array, Array]:
    groups, inliers = groups.ravel(), np.full(votes.shape[:2], -1)
    modes, support = np.zeros((count, len(votes), 3)), np.zeros((count, len(votes), 2), int)
    for group, index in product(np.unique(groups[groups >= 0]), range(len(votes))):
        own = votes[index, groups == group]
        crowds = [np.count_nonzero(rows, axis=1) for rows in neighbour_rows(own, bandwidth)]
        mode = winner = own[np.concatenate(crowds).argmax()]
        for _ in range(_MOST_STEPS):
            weights = np.exp(np.square(own - mode, dtype=float).sum(axis=1) / -2 / bandwidth**2)
            old, mode = mode, weights @ own / weights.sum()
            if np.linalg.norm(mode - old) < 1e-5 * bandwidth:
                break
        near = squared_length(*(own - winner).T) < np.float32(bandwidth) ** 2
        modes[group, index], inliers[index, groups == group] = mode, np.where(near, group, -1)
        support[group, index] = near.sum(), (np.linalg.norm(own - mode, axis=1) < tolerance).sum()
    return modes, support, inliers


@operator(takes=[FLOAT, INT], gives=[FLOAT, INT, INT])
def mean_shift(
    program: Program, votes: Buffer, groups: Buffer, count: int, bandwidth: float, tolerance: float
) -> tuple[Buffer, Buffer, Buffer]:
    batch, sets, points, _ = votes.shape
    outputs = (
        program.zeros((batch, count, sets, 3), np.float32),
        program.zeros((batch, count, sets, 2), np.int32),
        program.zeros((batch, sets, points), np.int32),
    )
    radii = float(bandwidth), float(tolerance)
    if not program.gpu:
        program.add_each(mean_shift_numpy, [votes, groups], count, *radii, out=outputs)
        return outputs
    plugin, each_group = program.kernels("mean_shift"), (count, sets, batch)
    ordered, ranges = sorted_votes(program, votes, groups, count)
    neighbours = program.zeros((batch, sets, points), np.int32)
    counting = ordered, groups, points, ranges, count, radii[0], neighbours, outputs[2]
    blocks = ceil(points * _TEAM / _THREADS), sets, batch
    program.add(plugin.step("count_neighbours", blocks, _THREADS, *counting))
    climbing = ordered, neighbours, points, ranges, *radii, *outputs
    program.add(plugin.step("climb", each_group, _THREADS, *climbing))
    return outputs
