"""Distances between points, for the NumPy forms of the point operators."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from bev_perception.arrays import Array

_ROWS = 512


def squared_length(x: Array, y: Array, z: Array) -> Array:
    """In FP32, rounded like the fused multiply-adds of points.cuh."""
    partial = (np.square(x, dtype=float) + y * y).astype(np.float32)
    return (np.square(z, dtype=float) + partial).astype(np.float32)


def near_pairs(tree: KDTree, queries: Array, radii: Array | float) -> tuple[Array, Array, Array]:
    """Query, point and squared distance of at least the pairs in reach, in order of the indices."""
    lists = tree.query_ball_point(queries, np.multiply(radii, 1.0001), return_sorted=True)
    query = np.repeat(np.arange(len(queries)), [len(each) for each in lists])
    point = np.fromiter(chain.from_iterable(lists), int, len(query))
    return query, point, squared_length(*(tree.data[point].astype(np.float32) - queries[query]).T)


def places_in_runs(ordered: Array) -> Array:
    """For each of sorted values, how many equal ones come before it."""
    return np.arange(len(ordered)) - np.searchsorted(ordered, ordered)


def neighbour_rows(points: Array, radius: float) -> Iterator[Array]:
    """Which points are closer to which than the radius, some rows at a time."""
    for start in range(0, len(points), _ROWS):
        yield cdist(points[start : start + _ROWS], points, "sqeuclidean") < radius**2
