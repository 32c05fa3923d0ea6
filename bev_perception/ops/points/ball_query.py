"""Finds the points in a ball around each centre."""

from math import ceil

import numpy as np
from scipy.spatial import KDTree

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, INT, operator
from bev_perception.compute.program import Buffer, Program
from bev_perception.ops.points.distances import near_pairs, places_in_runs

_BALLS_PER_WARP = 2
_THREADS_PER_WARP = 32


def ball_query_numpy(xyz: Array, centres: Array, radius: float, neighbours: int) -> Array:
    """Return the indices [centre, neighbour] for one cloud."""
    balls, points, squared_distances = near_pairs(KDTree(xyz), centres, radius)
    inside = squared_distances < np.float32(radius) ** 2
    balls = balls[inside]
    points = points[inside]
    places = places_in_runs(balls)

    # Each ball's first hit fills its whole row, and so remains in the spare places.
    indices = np.zeros((len(centres), neighbours), np.int32)
    is_first = places == 0
    indices[balls[is_first]] = points[is_first, None]
    fits = places < neighbours
    indices[balls[fits], places[fits]] = points[fits]
    return indices


@operator(takes=[FLOAT, FLOAT], gives=[INT])
def ball_query(
    program: Program, xyz: Buffer, centres: Buffer, radius: float, neighbours: int
) -> Buffer:
    """List the first points, by index, that lie strictly within `radius` of each centre.

    Args:
        xyz: [batch, point, 3].
        centres: [batch, centre, 3].

    Returns:
        indices: [batch, centre, neighbour]. Spare places repeat the first hit, or hold 0 if there
            is none.
    """
    batch, balls, _ = centres.shape
    indices = program.zeros((batch, balls, neighbours), np.int32)
    if not program.gpu:
        program.add_each(ball_query_numpy, [xyz, centres], radius, neighbours, out=indices)
        return indices

    kernels = program.kernels("ball_query", BALLS=_BALLS_PER_WARP)
    points = xyz.shape[1]
    threads = _THREADS_PER_WARP * ceil(balls / _BALLS_PER_WARP)
    arguments = xyz, points, centres, balls, float(radius), neighbours, indices
    program.add(kernels.over("ball_query", threads, batch, *arguments))
    return indices
