"""Splits labelled points into objects, by the peaks of their centre votes.

A vote's support is the votes of its label within `radius`, and its peak is their mean. It has none
if their points lie, on average, out of the object's reach from there. Peaks are picked by falling
support, down to `fewest`, and each removes those within the spacing. Every point then joins the
nearest peak of its label.

labels: [batch, point]. votes: [batch, 1, point, 3]. xyz: [batch, point, 3]. fewest: [1].
extents: [label, 2], the reach and the spacing. Label 0 holds the spacing between unlike objects.
Outputs: each point's group [batch, point], or -1, and each group's label [batch, group], or 0.
"""

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, INT, operator
from bev_perception.compute.program import Buffer, Program
from bev_perception.ops.points.distances import neighbour_rows, squared_length
from bev_perception.ops.points.sorted_votes import sorted_votes

_TEAM = 16


def find_instances_numpy(
    labels: Array,
    votes: Array,
    xyz: Array,
    fewest: Array,
    extents: Array,
    radius: float,
    most: int,
) -> tuple[Array, Array]:
    [votes], (reach, spacing) = votes, extents.T
    support, peaks = np.zeros(len(labels), int), np.zeros_like(xyz)
    for label in np.unique(labels[labels > 0]):
        own = labels == label
        values = np.column_stack([np.ones(own.sum()), votes[own], xyz[own]])
        sums = np.vstack([rows @ values for rows in neighbour_rows(votes[own], radius)])
        peaks[own], place = np.hsplit(sums[:, 1:] / sums[:, :1], 2)
        support[own] = sums[:, 0] * (np.linalg.norm(peaks[own] - place, axis=1) < reach[label])

    groups, nearest = np.full(len(labels), -1), np.full(len(labels), np.inf)
    group_labels = np.zeros(most, np.int32)
    for group in range(most):
        if support[best := support.argmax()] < max(fewest[0], 1):
            break
        group_labels[group], alike = labels[best], labels == labels[best]
        support[squared_length(*(peaks - peaks[best]).T) < spacing[labels * alike] ** 2] = 0
        distance = squared_length(*(votes - peaks[best]).T)
        joins = alike & (distance < nearest)
        groups[joins], nearest[joins] = group, distance[joins]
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
    (batch, points), table = labels.shape, program.constant(extents.astype(np.float32))
    outputs = program.zeros(labels.shape, np.int32), program.zeros((batch, most), np.int32)
    if not program.gpu:
        settings = fewest, table, radius, most
        program.add_each(find_instances_numpy, [labels, votes, xyz], *settings, out=outputs)
        return outputs
    plugin = program.kernels("find_instances", GROUPS=most)
    peaks = program.zeros(labels.shape, np.int32), program.zeros(xyz.shape, np.float32)
    by_label = *sorted_votes(program, votes, labels, len(extents)), len(extents)
    measuring = labels, *by_label, xyz, points, table, float(radius), *peaks
    program.add(plugin.over("measure_peaks", _TEAM * points, batch, *measuring))
    picking = labels, votes, points, table, fewest, *peaks, *outputs
    program.add(plugin.step("pick_peaks", batch, 1024, *picking))
    return outputs
