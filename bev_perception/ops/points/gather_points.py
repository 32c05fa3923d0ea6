"""Gathers the chosen pixels of an image as a network's points and their features."""

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, INT, REAL, operator
from bev_perception.compute.program import Buffer, Program


def gather_points_numpy(cloud: Array, chosen: Array) -> Array:
    """Return the three values at each chosen pixel of one image."""
    return cloud.reshape(-1, 3)[chosen]


@operator(takes=[FLOAT, INT], gives=[FLOAT])
def gather_points(program: Program, cloud: Buffer, chosen: Buffer) -> Buffer:
    """Gather the points of the chosen pixels.

    Args:
        cloud: [batch, row, column, 3].
        chosen: [batch, point], flat indices of pixels.

    Returns:
        xyz: [batch, point, 3].
    """
    batch, points = chosen.shape
    xyz = program.zeros((batch, points, 3), np.float32)
    if not program.gpu:
        program.add_each(gather_points_numpy, [cloud, chosen], out=xyz)
        return xyz

    kernels = program.kernels("gather_points")
    _, height, width, _ = cloud.shape
    arguments = cloud, height * width, chosen, points, xyz
    program.add(kernels.over("gather_points", points, batch, *arguments))
    return xyz


def point_features_numpy(colour: Array, normals: Array, chosen: Array) -> Array:
    """Return the features [point, 1, 8] of one image's chosen pixels."""
    point_colours = gather_points_numpy(colour, chosen)
    padding = np.zeros((len(chosen), 2))
    return np.hstack([point_colours, normals, padding])[:, None]


@operator(takes=[REAL, FLOAT, INT], gives=[REAL])
def point_features(program: Program, colour: Buffer, normals: Buffer, chosen: Buffer) -> Buffer:
    """Join the colour and the normal of each chosen pixel.

    Args:
        colour: [batch, row, column, 3].
        normals: [batch, point, 3].
        chosen: [batch, point], flat indices of pixels.

    Returns:
        features: [batch, point, 1, 8], the colour, the normal and two zeros.
    """
    batch, points = chosen.shape
    features = program.zeros((batch, points, 1, 8), program.feature_dtype)
    if not program.gpu:
        program.add_each(point_features_numpy, [colour, normals, chosen], out=features)
        return features

    kernels = program.kernels("gather_points")
    _, height, width, _ = colour.shape
    arguments = colour, height * width, chosen, points, normals, features
    program.add(kernels.over("point_features", points, batch, *arguments))
    return features
