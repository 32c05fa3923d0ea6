"""Turns PVN3D's outputs into a label and votes for each point."""

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, INT, REAL, operator
from bev_perception.compute.program import Buffer, Program


def cast_votes_numpy(
    logits: Array, offsets: Array, xyz: Array, distinct: int
) -> tuple[Array, Array, Array]:
    """Return the labels, the centre votes and the keypoint votes of one cloud."""
    offsets_by_landmark = offsets.reshape(len(xyz), -1, 3).transpose(1, 0, 2)
    votes = xyz - offsets_by_landmark

    usable = np.isfinite(votes).all(axis=(0, 2)) & np.isfinite(logits).all(axis=(1, 2))
    usable[distinct:] = False
    labels = np.where(usable, logits[:, 0].argmax(axis=1), 0)
    return labels, votes[-1:], votes[:-1]


@operator(takes=[REAL, REAL, FLOAT, INT], gives=[INT, FLOAT, FLOAT])
def cast_votes(
    program: Program, logits: Buffer, offsets: Buffer, xyz: Buffer, distinct: Buffer
) -> tuple[Buffer, Buffer, Buffer]:
    """Label each point, and let it vote for where its object's centre and keypoints are.

    A vote is the point less an offset.

    Args:
        logits: [batch, point, 1, class].
        offsets: [batch, point, 1, 3 * (keypoint + 1)], with the centre's offset last.
        xyz: [batch, point, 3].
        distinct: [batch], the number of points that come before any repeats.

    Returns:
        labels: [batch, point]. Repeats, and points with a value that is not finite, get the
            background's label, 0.
        centre_votes: [batch, 1, point, 3].
        keypoint_votes: [batch, keypoint, point, 3].
    """
    batch, points, _, classes = logits.shape
    keypoints = offsets.shape[3] // 3 - 1
    labels = program.zeros((batch, points), np.int32)
    centre_votes = program.zeros((batch, 1, points, 3), np.float32)
    keypoint_votes = program.zeros((batch, keypoints, points, 3), np.float32)
    outputs = labels, centre_votes, keypoint_votes
    if not program.gpu:
        program.add_each(cast_votes_numpy, [logits, offsets, xyz, distinct], out=outputs)
        return outputs

    kernels = program.kernels("cast_votes")
    arguments = logits, classes, offsets, keypoints, xyz, distinct, points, *outputs
    program.add(kernels.over("cast_votes", points, batch, *arguments))
    return outputs
