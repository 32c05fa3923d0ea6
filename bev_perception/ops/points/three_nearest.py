"""Finds the three nearest known points, and interpolates features between them."""

import numpy as np
from scipy.spatial import KDTree

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, INT, REAL, operator
from bev_perception.compute.program import Buffer, Program
from bev_perception.ops.points.distances import near_pairs, places_in_runs

_THREADS_PER_POINT = 32
_EPSILON = np.float32(1e-8)
"""The distance that is added to each, so that the weight of a coinciding point is finite."""


def three_nearest_numpy(xyz: Array, known: Array) -> tuple[Array, Array]:
    """Return the indices and the squared distances [point, 3] for one cloud."""
    # The tree only narrows the search. The order comes from distances rounded like the kernel's.
    tree = KDTree(known)
    to_third, _ = tree.query(xyz, [min(3, len(known))])
    queries, candidates, to_candidates = near_pairs(tree, xyz, to_third[:, 0])
    nearest_first = np.lexsort([to_candidates, queries])
    ranks = places_in_runs(queries)

    among_three = ranks < 3
    best = nearest_first[among_three]
    places = queries[among_three], ranks[among_three]
    indices = np.zeros(xyz.shape, np.int32)
    indices[places] = candidates[best]
    distances = np.full(xyz.shape, np.inf, np.float32)
    distances[places] = to_candidates[best]
    return indices, distances


@operator(takes=[FLOAT, FLOAT], gives=[INT, FLOAT])
def three_nearest(program: Program, xyz: Buffer, known: Buffer) -> tuple[Buffer, Buffer]:
    """Find the three known points nearest to each point, ordered by distance and then by index.

    If fewer than three points are known, each missing one is point 0, infinitely far away.

    Args:
        xyz: [batch, point, 3].
        known: [batch, known point, 3].

    Returns:
        indices: [batch, point, 3].
        distances: [batch, point, 3], squared.
    """
    batch, points, _ = xyz.shape
    indices = program.zeros(xyz.shape, np.int32)
    distances = program.zeros(xyz.shape, np.float32)
    if not program.gpu:
        program.add_each(three_nearest_numpy, [xyz, known], out=(indices, distances))
        return indices, distances

    kernels = program.kernels("three_nearest")
    known_points = known.shape[1]
    arguments = xyz, points, known, known_points, indices, distances
    program.add(kernels.over("three_nearest", _THREADS_PER_POINT * points, batch, *arguments))
    return indices, distances


def interpolate_numpy(known: Array, own: Array, indices: Array, distances: Array) -> Array:
    """Return the interpolated features of one cloud's points, followed by their own."""
    weights = 1 / (np.sqrt(distances) + _EPSILON)
    weights /= weights.sum(axis=1, keepdims=True)
    interpolated = weights[:, None] @ known[indices, 0]
    return np.concatenate([interpolated, own], axis=2)


@operator(takes=[REAL, REAL, INT, FLOAT], gives=[REAL])
def interpolate(
    program: Program, known: Buffer, own: Buffer, indices: Buffer, distances: Buffer
) -> Buffer:
    """Blend the features of each point's three nearest known points, by inverse distance.

    Args:
        known: [batch, known point, 1, channel], with a multiple of 8 channels.
        own: [batch, point, 1, own channel], the points' own features, also a multiple of 8.
        indices: [batch, point, 3], from `three_nearest`.
        distances: [batch, point, 3], squared, from `three_nearest`.

    Returns:
        joined: [batch, point, 1, channel + own channel], the blend and then the own features.
    """
    _, known_points, _, known_channels = known.shape
    batch, points, _, own_channels = own.shape
    assert known_channels % 8 == 0
    assert own_channels % 8 == 0
    joined = program.zeros((batch, points, 1, known_channels + own_channels), program.feature_dtype)
    if not program.gpu:
        program.add_each(interpolate_numpy, [known, own, indices, distances], out=joined)
        return joined

    kernels = program.kernels("three_nearest")
    known_octets = known_channels // 8
    own_octets = own_channels // 8
    threads = points * (known_octets + own_octets)
    inputs = known, known_points, known_octets, own, points, own_octets, indices, distances
    program.add(kernels.over("interpolate", threads, batch, *inputs, joined))
    return joined
