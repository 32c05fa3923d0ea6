"""Each neighbour's features, followed by its offset from the centre and five zeros.

features: [batch, point, 1, channel], with a multiple of 8 channels, as tensor cores want.
xyz: [batch, point, 3]. centres: [batch, centre, 3]. indices: [batch, centre, neighbour].
Output: [batch, centre, neighbour, channel + 8].
"""

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, INT, REAL, operator
from bev_perception.compute.program import Buffer, Program


def group_numpy(features: Array, xyz: Array, centres: Array, indices: Array) -> Array:
    offsets = np.pad(xyz[indices] - centres[:, None], ((0, 0), (0, 0), (0, 5)))
    return np.concatenate([features[indices, 0], offsets], axis=2)


@operator(takes=[REAL, FLOAT, FLOAT, INT], gives=[REAL])
def group(
    program: Program, features: Buffer, xyz: Buffer, centres: Buffer, indices: Buffer
) -> Buffer:
    (batch, balls, neighbours), (_, points, _, channels) = indices.shape, features.shape
    assert channels % 8 == 0
    grouped = program.zeros((*indices.shape, channels + 8), program.feature_dtype)
    if not program.gpu:
        program.add_each(group_numpy, [features, xyz, centres, indices], out=grouped)
        return grouped
    octets = channels // 8
    arguments = features, xyz, points, centres, indices, balls, neighbours, octets, grouped
    threads = balls * neighbours * (octets + 1)
    program.add(program.kernels("group").over("group", threads, batch, *arguments))
    return grouped
