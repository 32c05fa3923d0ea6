"""Moves points to the object whose centre they vote for."""

import numpy as np
from scipy.spatial.distance import cdist

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, INT, operator
from bev_perception.compute.program import Buffer, Program


def regroup_numpy(
    labels: Array, votes: Array, groups: Array, centres: Array, group_labels: Array, radii: Array
) -> Array:
    """Return the new group of each point of one cloud."""
    distances = np.where(group_labels > 0, cdist(votes[0], centres[:, 0]), np.inf)
    nearest = distances.argmin(axis=1)
    near_enough = distances.min(axis=1) < radii[group_labels[nearest]]
    moves = (labels > 0) & near_enough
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
    """Move each foreground point to the group whose centre is nearest to its vote, if near enough.

    Args:
        labels: [batch, point], with 0 for the background.
        votes: [batch, 1, point, 3], each point's vote for its object's centre.
        groups: [batch, point], each point's group so far.
        centres: [batch, group, 1, 3].
        group_labels: [batch, group], each group's label, or 0 if the group is unused.
        radii: [label], how near a vote must be to the centre of a group with that label.

    Returns:
        regrouped: [batch, point], each point's new group.
    """
    batch, points = labels.shape
    radius_table = program.constant(radii.astype(np.float32))
    regrouped = program.zeros(labels.shape, np.int32)
    if not program.gpu:
        inputs = [labels, votes, groups, centres, group_labels]
        program.add_each(regroup_numpy, inputs, radius_table, out=regrouped)
        return regrouped

    kernels = program.kernels("regroup")
    group_count = group_labels.shape[1]
    arguments = labels, votes, groups, points, centres, group_labels, group_count, radius_table
    program.add(kernels.over("regroup", points, batch, *arguments, regrouped))
    return regrouped
