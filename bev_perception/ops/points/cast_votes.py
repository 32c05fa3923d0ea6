"""Each point's label, and where it puts its object's centre and keypoints: itself less an offset.

logits: [batch, point, 1, class]. offsets: [batch, point, 1, 3 * (keypoint + 1)], the centre's last.
xyz: [batch, point, 3]. distinct: [batch], the points before any repeats.
Outputs: labels [batch, point], and votes [batch, 1, point, 3] and [batch, keypoint, point, 3].
Repeats, and points with a value that is not finite, get the background's label, 0.
"""

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, INT, REAL, operator
from bev_perception.compute.program import Buffer, Program


def cast_votes_numpy(
    logits: Array, offsets: Array, xyz: Array, distinct: int
) -> tuple[Array, Array, Array]:
    votes = xyz - offsets.reshape(len(xyz), -1, 3).transpose(1, 0, 2)
    sound = np.isfinite(votes).all(axis=(0, 2)) & np.isfinite(logits).all(axis=(1, 2))
    sound[distinct:] = False
    return logits[:, 0].argmax(axis=1) * sound, votes[-1:], votes[:-1]


@operator(takes=[REAL, REAL, FLOAT, INT], gives=[INT, FLOAT, FLOAT])
def cast_votes(
    program: Program, logits: Buffer, offsets: Buffer, xyz: Buffer, distinct: Buffer
) -> tuple[Buffer, Buffer, Buffer]:
    (batch, points, _, classes), keypoints = logits.shape, offsets.shape[3] // 3 - 1
    outputs = (
        program.zeros((batch, points), np.int32),
        program.zeros((batch, 1, points, 3), np.float32),
        program.zeros((batch, keypoints, points, 3), np.float32),
    )
    if not program.gpu:
        program.add_each(cast_votes_numpy, [logits, offsets, xyz, distinct], out=outputs)
        return outputs
    arguments = logits, classes, offsets, keypoints, xyz, distinct, points, *outputs
    program.add(program.kernels("cast_votes").over("cast_votes", points, batch, *arguments))
    return outputs
