"""The chosen pixels as a network's points.

colour and cloud: [batch, row, column, 3]. normals: [batch, point, 3]. chosen: [batch, point].
Outputs: xyz [batch, point, 3], and features [batch, point, 1, 8]: colour, normal and two zeros.
"""

import numpy as np

from bev_perception.arrays import Array
from bev_perception.ops.contract import FLOAT, INT, REAL, operator
from bev_perception.ops.program import Buffer, Program


def gather_points_numpy(
    colour: Array, cloud: Array, normals: Array, chosen: Array
) -> tuple[Array, Array]:
    features = np.hstack([colour.reshape(-1, 3)[chosen], normals, np.zeros((len(chosen), 2))])
    return cloud.reshape(-1, 3)[chosen], features[:, None]


@operator(takes=[REAL, FLOAT, FLOAT, INT], gives=[FLOAT, REAL])
def gather_points(
    program: Program, colour: Buffer, cloud: Buffer, normals: Buffer, chosen: Buffer
) -> tuple[Buffer, Buffer]:
    (batch, points), (_, height, width, _) = chosen.shape, cloud.shape
    xyz = program.zeros((batch, points, 3), np.float32)
    outputs = xyz, program.zeros((batch, points, 1, 8), program.real)
    if not program.gpu:
        program.add_each(gather_points_numpy, [colour, cloud, normals, chosen], out=outputs)
        return outputs
    arguments = colour, cloud, height * width, normals, chosen, points, *outputs
    program.add(program.plugin("gather_points").over("gather_points", points, batch, *arguments))
    return outputs
