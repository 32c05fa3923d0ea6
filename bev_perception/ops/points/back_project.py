"""Turns depth images into points in the optical frame."""

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, INT, operator
from bev_perception.compute.program import Buffer, Program


def back_project_numpy(depth: Array, from_centre: Array, focal: Array) -> tuple[Array, Array]:
    """Return the cloud of one depth image, and which of its pixels are valid."""
    valid = (depth > 0) & (depth < np.inf)
    z = np.where(valid, depth, 0)[..., None]
    xy = from_centre * z / focal
    return np.concatenate([xy, z], axis=2), valid


@operator(takes=[FLOAT, FLOAT, FLOAT], gives=[FLOAT, INT])
def back_project(
    program: Program, depth: Buffer, from_centre: Buffer, focal: Buffer
) -> tuple[Buffer, Buffer]:
    """Turn each pixel into a point, in the original PVN3D's order of operations.

    Args:
        depth: [batch, row, column], in metres.
        from_centre: [batch, row, column, 2], each pixel's x and y in a pinhole picture, less the
            principal point. It is a table so that the images may be distorted or resized.
        focal: [batch, 2], the focal lengths along x and y.

    Returns:
        cloud: [batch, row, column, 3]. A point that is not valid is zero.
        valid: [batch, row, column], 1 for each depth that is positive and finite.
    """
    batch, height, width = depth.shape
    cloud = program.zeros((batch, height, width, 3), np.float32)
    valid = program.zeros(depth.shape, np.int32)
    if not program.gpu:
        program.add_each(back_project_numpy, [depth, from_centre, focal], out=(cloud, valid))
        return cloud, valid

    kernels = program.kernels("back_project")
    pixels = height * width
    arguments = depth, from_centre, focal, pixels, cloud, valid
    program.add(kernels.over("back_project", pixels, batch, *arguments))
    return cloud, valid
