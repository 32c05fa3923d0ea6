"""Gathers the features of the neighbours of each centre."""

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, INT, REAL, operator
from bev_perception.compute.program import Buffer, Program


def group_numpy(features: Array, xyz: Array, centres: Array, indices: Array) -> Array:
    """Return the grouped features [centre, neighbour, channel + 8] of one cloud."""
    offsets = xyz[indices] - centres[:, None]
    padded_offsets = np.pad(offsets, ((0, 0), (0, 0), (0, 5)))
    return np.concatenate([features[indices, 0], padded_offsets], axis=2)


@operator(takes=[REAL, FLOAT, FLOAT, INT], gives=[REAL])
def group(
    program: Program, features: Buffer, xyz: Buffer, centres: Buffer, indices: Buffer
) -> Buffer:
    """Gather each neighbour's features, followed by its offset from the centre and five zeros.

    Args:
        features: [batch, point, 1, channel], with a multiple of 8 channels, as tensor cores want.
        xyz: [batch, point, 3].
        centres: [batch, centre, 3].
        indices: [batch, centre, neighbour], the points around each centre.

    Returns:
        grouped: [batch, centre, neighbour, channel + 8].
    """
    batch, balls, neighbours = indices.shape
    _, points, _, channels = features.shape
    assert channels % 8 == 0
    grouped = program.zeros((batch, balls, neighbours, channels + 8), program.feature_dtype)
    if not program.gpu:
        program.add_each(group_numpy, [features, xyz, centres, indices], out=grouped)
        return grouped

    kernels = program.kernels("group")
    octets = channels // 8
    threads = balls * neighbours * (octets + 1)
    arguments = features, xyz, points, centres, indices, balls, neighbours, octets, grouped
    program.add(kernels.over("group", threads, batch, *arguments))
    return grouped
