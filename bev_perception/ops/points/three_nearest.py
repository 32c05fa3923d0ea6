"""The three nearest known points, and features interpolated between them."""

import numpy as np
from scipy.spatial import KDTree

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, INT, REAL, operator
from bev_perception.compute.program import Buffer, Program
from bev_perception.ops.points.distances import near_pairs, places_in_runs


def three_nearest_numpy(xyz: Array, known: Array) -> tuple[Array, Array]:
    tree = KDTree(known)
    third = tree.query(xyz, [min(3, len(known))])[0][:, 0]
    query, point, distance = near_pairs(tree, xyz, third)
    order, place = np.lexsort([distance, query]), places_in_runs(query)
    indices, distances = np.zeros(xyz.shape, np.int32), np.full(xyz.shape, np.inf, np.float32)
    where, best = (query[place < 3], place[place < 3]), order[place < 3]
    indices[where], distances[where] = point[best], distance[best]
    return indices, distances


@operator(takes=[FLOAT, FLOAT], gives=[INT, FLOAT])
def three_nearest(program: Program, xyz: Buffer, known: Buffer) -> tuple[Buffer, Buffer]:
    """Indices and squared distances [batch, point, 3], by distance and then by index.

    xyz: [batch, point, 3]. known: [batch, known, 3]. A missing third is point 0, infinitely far.
    """
    batch, points, _ = xyz.shape
    outputs = program.zeros(xyz.shape, np.int32), program.zeros(xyz.shape, np.float32)
    if not program.gpu:
        program.add_each(three_nearest_numpy, [xyz, known], out=outputs)
        return outputs
    arguments = xyz, points, known, known.shape[1], *outputs
    plugin = program.kernels("three_nearest")
    program.add(plugin.over("three_nearest", 32 * points, batch, *arguments))
    return outputs


def interpolate_numpy(known: Array, own: Array, indices: Array, distances: Array) -> Array:
    weights = 1 / (np.sqrt(distances) + np.float32(1e-8))
    weights /= weights.sum(axis=1, keepdims=True)
    return np.concatenate([weights[:, None] @ known[indices, 0], own], axis=2)


@operator(takes=[REAL, REAL, INT, FLOAT], gives=[REAL])
def interpolate(
    program: Program, known: Buffer, own: Buffer, indices: Buffer, distances: Buffer
) -> Buffer:
    """Known points' features weighted by inverse distance, followed by each point's own.

    Features are [batch, point, 1, channel], with a multiple of 8 channels.
    """
    (_, count, _, channels), (batch, points, _, own_channels) = known.shape, own.shape
    assert channels % 8 == own_channels % 8 == 0
    joined = program.zeros((batch, points, 1, channels + own_channels), program.feature_dtype)
    if not program.gpu:
        program.add_each(interpolate_numpy, [known, own, indices, distances], out=joined)
        return joined
    sources = known, count, channels // 8, own, points, own_channels // 8, indices, distances
    threads, plugin = points * joined.shape[3] // 8, program.kernels("three_nearest")
    program.add(plugin.over("interpolate", threads, batch, *sources, joined))
    return joined
