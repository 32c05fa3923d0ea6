"""The chosen pixels as a network's points.

colour and cloud: [batch, row, column, 3]. normals: [batch, point, 3]. chosen: [batch, point].
`gather_points` gives xyz [batch, point, 3]. `point_features` gives [batch, point, 1, 8]: colour,
normal and two zeros.
"""

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, INT, REAL, operator
from bev_perception.compute.program import Buffer, Program


def gather_points_numpy(cloud: Array, chosen: Array) -> Array:
    return cloud.reshape(-1, 3)[chosen]


def point_features_numpy(colour: Array, normals: Array, chosen: Array) -> Array:
    own = gather_points_numpy(colour, chosen)
    return np.hstack([own, normals, np.zeros((len(chosen), 2))])[:, None]


@operator(takes=[FLOAT, INT], gives=[FLOAT])
def gather_points(program: Program, cloud: Buffer, chosen: Buffer) -> Buffer:
    xyz = program.zeros((*chosen.shape, 3), np.float32)
    if program.gpu:
        _add_kernel(program, "gather_points", cloud, chosen, xyz)
    else:
        program.add_each(gather_points_numpy, [cloud, chosen], out=xyz)
    return xyz


@operator(takes=[REAL, FLOAT, INT], gives=[REAL])
def point_features(program: Program, colour: Buffer, normals: Buffer, chosen: Buffer) -> Buffer:
    features = program.zeros((*chosen.shape, 1, 8), program.feature_dtype)
    if program.gpu:
        _add_kernel(program, "point_features", colour, chosen, normals, features)
    else:
        program.add_each(point_features_numpy, [colour, normals, chosen], out=features)
    return features


def _add_kernel(program: Program, name: str, image: Buffer, chosen: Buffer, *rest: Buffer) -> None:
    (batch, points), (_, height, width, _) = chosen.shape, image.shape
    arguments = image, height * width, chosen, points, *rest
    program.add(program.kernels("gather_points").over(name, points, batch, *arguments))
