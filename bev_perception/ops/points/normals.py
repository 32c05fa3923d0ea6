"""Estimates surface normals from the covariance of each point's nearest neighbours."""

from math import ceil

import numpy as np
from scipy.spatial import KDTree

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, INT, operator
from bev_perception.compute.program import Buffer, Program

_FEWEST_NEIGHBOURS = 3
"""The number of points that span a plane."""
_THREADS_PER_POINT = 32
_MOST_NEIGHBOURS = 2 * _THREADS_PER_POINT
"""The kernel's limit, since each of a point's threads holds two neighbours."""
_REGION_SIDE = 32
"""The side in pixels of the square regions that the kernel searches."""
_TILES_PER_REGION = 32


def normals_numpy(cloud: Array, present: Array, chosen: Array, neighbours: int) -> Array:
    """Return the normals [point, 3] at the chosen pixels of one cloud."""
    candidates = cloud[present > 0].astype(float)
    points = cloud.reshape(-1, 3)[chosen]
    if len(candidates) < _FEWEST_NEIGHBOURS:
        return np.zeros_like(points)

    tree = KDTree(candidates, balanced_tree=False, compact_nodes=False)
    _, nearest = tree.query(points, min(neighbours, len(candidates)), workers=-1)
    patches = candidates[nearest]
    patches -= patches.mean(axis=1, keepdims=True)

    scatter = patches.transpose(0, 2, 1) @ patches
    _, axes = np.linalg.eigh(scatter)
    flattest = axes[..., 0]
    faces_away = (flattest * points).sum(axis=1, keepdims=True) > 0
    return np.where(faces_away, -flattest, flattest)


@operator(takes=[FLOAT, INT, INT], gives=[FLOAT])
def normals(
    program: Program, cloud: Buffer, present: Buffer, chosen: Buffer, neighbours: int
) -> Buffer:
    """Find the unit normal that faces the camera at each chosen pixel.

    Args:
        cloud: [batch, row, column, 3].
        present: [batch, row, column], 1 for each point that may be a neighbour.
        chosen: [batch, point], flat indices of pixels.

    Returns:
        unit_normals: [batch, point, 3], or zeros if fewer than three points are present.
    """
    assert _FEWEST_NEIGHBOURS <= neighbours <= _MOST_NEIGHBOURS
    batch, height, width = present.shape
    points = chosen.shape[1]
    unit_normals = program.zeros((batch, points, 3), np.float32)
    if not program.gpu:
        program.add_each(normals_numpy, [cloud, present, chosen], neighbours, out=unit_normals)
        return unit_normals

    kernels = program.kernels("normals", WIDTH=width, HEIGHT=height, NEIGHBOURS=neighbours)
    regions = ceil(width / _REGION_SIDE) * ceil(height / _REGION_SIDE)
    # Bounds are the low and the high corner of a box.
    tile_bounds = program.zeros((batch, _TILES_PER_REGION * regions, 6), np.float32)
    region_bounds = program.zeros((batch, regions, 6), np.float32)

    bounding = cloud, present, tile_bounds, region_bounds
    program.add(kernels.step("bound", (regions, batch), _REGION_SIDE**2, *bounding))

    searching = cloud, present, tile_bounds, region_bounds, chosen, points, unit_normals
    program.add(kernels.over("normals", _THREADS_PER_POINT * points, batch, *searching))
    return unit_normals
