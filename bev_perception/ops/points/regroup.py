"""Moves each foreground point to the group whose centre is nearest to its vote, if near enough.

labels and groups: [batch, point]. votes: [batch, 1, point, 3]. centres: [batch, group, 1, 3].
group_labels: [batch, group], or 0 where there is none. radii: [label]. Output: like groups.
"""

import numpy as np
from scipy.spatial.distance import cdist

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, INT, operator
from bev_perception.compute.program import Buffer, Program


def regroup_numpy(
    labels: Array, votes: Array, groups: Array, centres: Array, group_labels: Array, radii: Array
) -> Array:
    distances = np.where(group_labels > 0, cdist(votes[0], centres[:, 0]), np.inf)
    nearest = distances.argmin(axis=1)
    moves = (labels > 0) & (distances.min(axis=1) < radii[group_labels[nearest]])
    return np.where(moves, nearest, groups)


@operator(takes=[INT, FLOAT, INT, FLOAT, INT], gives=[INT])
def regroup(
    program: Program,
    labels: Buffer,
    votes: Buffer,
    groups: Buffer,
    centres: Buffer,
    group_labels: Buffer,
    radii: Array,
) -> Buffer:
    (batch, points), table = labels.shape, program.constant(radii.astype(np.float32))
    regrouped = program.zeros(labels.shape, np.int32)
    if not program.gpu:
        inputs = [labels, votes, groups, centres, group_labels]
        program.add_each(regroup_numpy, inputs, table, out=regrouped)
        return regrouped
    objects = centres, group_labels, group_labels.shape[1], table
    arguments = labels, votes, groups, points, *objects, regrouped
    program.add(program.kernels("regroup").over("regroup", points, batch, *arguments))
    return regrouped
