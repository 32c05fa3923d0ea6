"""Distances between points, for the NumPy forms of the point operators."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from bev_perception.arrays import Array

_ROWS_AT_ONCE = 512
"""The rows of a matrix of distances that are held in memory together."""
_RADIUS_MARGIN = 1.0001
"""The factor that widens a tree's search, so that it misses no pair that is in reach in FP32."""


def squared_length(x: Array, y: Array, z: Array) -> Array:
    """Return x² + y² + z² in FP32, rounded like the fused multiply-adds of points.cuh."""
    in_plane = (np.square(x, dtype=float) + y * y).astype(np.float32)
    return (np.square(z, dtype=float) + in_plane).astype(np.float32)


def near_pairs(tree: KDTree, queries: Array, radii: Array | float) -> tuple[Array, Array, Array]:
    """Return the query's index, the point's index and the squared distance of each pair in reach.

    Pairs just out of reach may be among them. They are sorted by query, and then by point.
    """
    widened_radii = np.multiply(radii, _RADIUS_MARGIN)
    hits_by_query = tree.query_ball_point(queries, widened_radii, return_sorted=True)
    hit_counts = [len(hits) for hits in hits_by_query]
    query_indices = np.repeat(np.arange(len(queries)), hit_counts)
    point_indices = np.fromiter(chain.from_iterable(hits_by_query), int, len(query_indices))
    offsets = tree.data[point_indices].astype(np.float32) - queries[query_indices]
    return query_indices, point_indices, squared_length(*offsets.T)


def places_in_runs(ordered: Array) -> Array:
    """Return, for each value of a sorted array, how many equal values come before it."""
    run_starts = np.searchsorted(ordered, ordered)
    return np.arange(len(ordered)) - run_starts


def neighbour_rows(points: Array, radius: float) -> Iterator[Array]:
    """Yield the matrix of which points are closer together than `radius`, some rows at a time."""
    for start in range(0, len(points), _ROWS_AT_ONCE):
        some_points = points[start : start + _ROWS_AT_ONCE]
        yield cdist(some_points, points, "sqeuclidean") < radius**2
