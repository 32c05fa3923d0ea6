"""Unit normals at chosen pixels, from the covariance of their nearest points. They face the camera.

cloud: [batch, row, column, 3]. present: [batch, row, column], 1 for points that may be neighbours.
chosen: [batch, point]. Output: [batch, point, 3], and zero if fewer than three are present.
"""

from math import ceil

import numpy as np
from scipy.spatial import KDTree

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, INT, operator
from bev_perception.compute.program import Buffer, Program


def normals_numpy(cloud: Array, present: Array, chosen: Array, neighbours: int) -> Array:
    others, points = cloud[present > 0].astype(float), cloud.reshape(-1, 3)[chosen]
    if len(others) < 3:
        return np.zeros_like(points)
    tree = KDTree(others, balanced_tree=False, compact_nodes=False)
    near = others[tree.query(points, min(neighbours, len(others)), workers=-1)[1]]
    near -= near.mean(axis=1, keepdims=True)
    flattest = np.linalg.eigh(near.transpose(0, 2, 1) @ near)[1][..., 0]
    return np.where((flattest * points).sum(axis=1, keepdims=True) > 0, -flattest, flattest)


@operator(takes=[FLOAT, INT, INT], gives=[FLOAT])
def normals(
    program: Program, cloud: Buffer, present: Buffer, chosen: Buffer, neighbours: int
) -> Buffer:
    assert 3 <= neighbours <= 64
    (batch, height, width), points = present.shape, chosen.shape[1]
    result = program.zeros((batch, points, 3), np.float32)
    if not program.gpu:
        program.add_each(normals_numpy, [cloud, present, chosen], neighbours, out=result)
        return result
    plugin = program.kernels("normals", WIDTH=width, HEIGHT=height, NEIGHBOURS=neighbours)
    regions = ceil(width / 32) * ceil(height / 32)
    bounds = [program.zeros((batch, count, 6), np.float32) for count in (32 * regions, regions)]
    program.add(plugin.step("bound", (regions, batch), 1024, cloud, present, *bounds))
    arguments = cloud, present, *bounds, chosen, points, result
    program.add(plugin.over("normals", 32 * points, batch, *arguments))
    return result
