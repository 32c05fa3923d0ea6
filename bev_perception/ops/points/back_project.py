"""Depth images to points in the optical frame, in the original's order of operations.

depth: [batch, row, column], in metres. focal: [batch, 2].
from_centre: [batch, row, column, 2], each pixel's x and y in a pinhole picture less the principal
point. A table, so that the images may be distorted or resized.
Outputs: cloud [batch, row, column, 3], and 1 for each depth that is positive and finite. Other
points are zero.
"""

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, INT, operator
from bev_perception.compute.program import Buffer, Program


def back_project_numpy(depth: Array, from_centre: Array, focal: Array) -> tuple[Array, Array]:
    valid = (depth > 0) & (depth < np.inf)
    z = np.where(valid, depth, 0)[..., None]
    return np.concatenate([from_centre * z / focal, z], axis=2), valid


@operator(takes=[FLOAT, FLOAT, FLOAT], gives=[FLOAT, INT])
def back_project(
    program: Program, depth: Buffer, from_centre: Buffer, focal: Buffer
) -> tuple[Buffer, Buffer]:
    batch, height, width = depth.shape
    outputs = program.zeros((*depth.shape, 3), np.float32), program.zeros(depth.shape, np.int32)
    if not program.gpu:
        program.add_each(back_project_numpy, [depth, from_centre, focal], out=outputs)
        return outputs
    arguments = depth, from_centre, focal, height * width, *outputs
    plugin = program.kernels("back_project")
    program.add(plugin.over("back_project", height * width, batch, *arguments))
    return outputs
