"""The first points, by index, that lie strictly within a radius of each centre.

xyz: [batch, point, 3]. centres: [batch, centre, 3]. Output: [batch, centre, neighbour].
Spare places repeat the first hit, or hold 0 if there is none.
"""

from math import ceil

import numpy as np
from scipy.spatial import KDTree

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, INT, operator
from bev_perception.compute.program import Buffer, Program
from bev_perception.ops.points.distances import near_pairs, places_in_runs

_BALLS_PER_WARP = 2


def ball_query_numpy(xyz: Array, centres: Array, radius: float, neighbours: int) -> Array:
    centre, point, distance = near_pairs(KDTree(xyz), centres, radius)
    inside = distance < np.float32(radius) ** 2
    centre, point = centre[inside], point[inside]
    place, indices = places_in_runs(centre), np.zeros((len(centres), neighbours), np.int32)
    indices[centre[place == 0]] = point[place == 0, None]
    fits = place < neighbours
    indices[centre[fits], place[fits]] = point[fits]
    return indices


@operator(takes=[FLOAT, FLOAT], gives=[INT])
def ball_query(
    program: Program, xyz: Buffer, centres: Buffer, radius: float, neighbours: int
) -> Buffer:
    batch, balls, _ = centres.shape
    indices = program.zeros((batch, balls, neighbours), np.int32)
    if not program.gpu:
        program.add_each(ball_query_numpy, [xyz, centres], radius, neighbours, out=indices)
        return indices
    arguments = xyz, xyz.shape[1], centres, balls, float(radius), neighbours, indices
    plugin = program.kernels("ball_query", BALLS=_BALLS_PER_WARP)
    program.add(plugin.over("ball_query", 32 * ceil(balls / _BALLS_PER_WARP), batch, *arguments))
    return indices
