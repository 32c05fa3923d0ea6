"""The first step of the voting kernels, which then compare a vote only with those of its group."""

import numpy as np

from bev_perception.compute.program import Buffer, Program


def sorted_votes(
    program: Program, votes: Buffer, groups: Buffer, count: int
) -> tuple[Buffer, Buffer]:
    """[batch, set, point, 4] with the point's index last, and the ranges [batch, group, 2]."""
    batch, sets, points, _ = votes.shape
    ordered = program.zeros((batch, sets, points, 4), np.float32)
    ranges = program.zeros((batch, count, 2), np.int32)
    arguments = votes, groups, points, ordered, ranges
    program.add(
        program.kernels("sort_votes").step("sort_votes", (count, sets, batch), 1024, *arguments)
    )
    return ordered, ranges
