"""Splits labelled points into objects, by the peaks of their centre votes.

A vote's support is the number of votes of its label within `radius`, and its peak is their mean.
It has no support if the mean of their points is out of the object's reach from that peak. Peaks
are picked by falling support, and each removes the others within the spacing. Every point then
joins the group of the picked peak of its label that is nearest to its vote.
"""

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, INT, operator
from bev_perception.compute.program import Buffer, Program
from bev_perception.ops.points.distances import neighbour_rows, squared_length
from bev_perception.ops.points.sort_votes import sort_votes

_THREADS_PER_VOTE = 16
"""The threads that measure one vote's peak, which find_instances.cu calls TEAM."""
_THREADS_PER_CLOUD = 1024


def _measure_peaks(
    labels: Array, votes: Array, xyz: Array, reach: Array, radius: float
) -> tuple[Array, Array]:
    """Return the support and the peak of each vote. The background's have no support."""
    support = np.zeros(len(labels), int)
    peaks = np.zeros_like(xyz)
    for label in np.unique(labels[labels > 0]):
        members = labels == label
        # One product counts each vote's neighbours, and sums their votes and their points.
        terms = np.column_stack([np.ones(members.sum()), votes[members], xyz[members]])
        sums = np.vstack([rows @ terms for rows in neighbour_rows(votes[members], radius)])
        counts = sums[:, 0]
        mean_votes, mean_points = np.hsplit(sums[:, 1:] / counts[:, None], 2)
        peaks[members] = mean_votes
        in_reach = np.linalg.norm(peaks[members] - mean_points, axis=1) < reach[label]
        support[members] = np.where(in_reach, counts, 0)
    return support, peaks


def find_instances_numpy(
    labels: Array,
    votes: Array,
    xyz: Array,
    fewest: Array,
    extents: Array,
    radius: float,
    most: int,
) -> tuple[Array, Array]:
    """Return each point's group and each group's label for one cloud."""
    [centre_votes] = votes
    reach, spacing = extents.T
    support, peaks = _measure_peaks(labels, centre_votes, xyz, reach, radius)
    least_support = max(fewest[0], 1)

    groups = np.full(len(labels), -1)
    group_labels = np.zeros(most, np.int32)
    to_nearest_peak = np.full(len(labels), np.inf)
    for group in range(most):
        best = support.argmax()
        if support[best] < least_support:
            break
        group_labels[group] = labels[best]
        same_label = labels == labels[best]

        least_gaps = spacing[np.where(same_label, labels, 0)]
        too_close = squared_length(*(peaks - peaks[best]).T) < least_gaps**2
        support[too_close] = 0

        to_peak = squared_length(*(centre_votes - peaks[best]).T)
        joins = same_label & (to_peak < to_nearest_peak)
        groups[joins] = group
        to_nearest_peak[joins] = to_peak[joins]
    return groups, group_labels


@operator(takes=[INT, FLOAT, FLOAT, INT], gives=[INT, INT])
def find_instances(
    program: Program,
    labels: Buffer,
    votes: Buffer,
    xyz: Buffer,
    fewest: Buffer,
    extents: Array,
    radius: float,
    most: int,
) -> tuple[Buffer, Buffer]:
    """Sort the labelled points into at most `most` groups, one for each object.

    Args:
        labels: [batch, point], with 0 for the background.
        votes: [batch, 1, point, 3], each point's vote for its object's centre.
        xyz: [batch, point, 3].
        fewest: [1], the least support with which a peak is picked.
        extents: [label, 2], each label's reach and spacing. Label 0 holds the spacing between
            objects of different labels.

    Returns:
        groups: [batch, point], each point's group, or -1 if it has none.
        group_labels: [batch, group], each group's label, or 0 if the group is unused.
    """
    batch, points = labels.shape
    extent_table = program.constant(extents.astype(np.float32))
    groups = program.zeros(labels.shape, np.int32)
    group_labels = program.zeros((batch, most), np.int32)
    outputs = groups, group_labels
    if not program.gpu:
        settings = fewest, extent_table, radius, most
        program.add_each(find_instances_numpy, [labels, votes, xyz], *settings, out=outputs)
        return outputs

    kernels = program.kernels("find_instances", GROUPS=most)
    support = program.zeros(labels.shape, np.int32)
    peaks = program.zeros(xyz.shape, np.float32)
    label_count = len(extents)
    sorted_votes, ranges = sort_votes(program, votes, labels, label_count)

    inputs = labels, sorted_votes, ranges, label_count, xyz, points, extent_table, float(radius)
    threads = _THREADS_PER_VOTE * points
    program.add(kernels.over("measure_peaks", threads, batch, *inputs, support, peaks))

    arguments = labels, votes, points, extent_table, fewest, support, peaks, groups, group_labels
    program.add(kernels.step("pick_peaks", batch, _THREADS_PER_CLOUD, *arguments))
    return outputs
