"""The first step of the voting kernels, which then compare a vote only with those of its group."""

import numpy as np

from bev_perception.compute.program import Buffer, Program

_THREADS_PER_BLOCK = 1024


def sort_votes(
    program: Program, votes: Buffer, groups: Buffer, group_count: int
) -> tuple[Buffer, Buffer]:
    """Sort the votes by group on the GPU, keeping their order within each group.

    Args:
        votes: [batch, landmark, point, 3].
        groups: [batch, point], each point's group, or -1 to leave its votes out.

    Returns:
        sorted_votes: [batch, landmark, point, 4], each vote followed by its point's index, which
            is an integer stored in the float's bits.
        ranges: [batch, group, 2], where each group's votes start and end.
    """
    batch, landmarks, points, _ = votes.shape
    sorted_votes = program.zeros((batch, landmarks, points, 4), np.float32)
    ranges = program.zeros((batch, group_count, 2), np.int32)

    kernels = program.kernels("sort_votes")
    blocks = group_count, landmarks, batch
    arguments = votes, groups, points, sorted_votes, ranges
    program.add(kernels.step("sort_votes", blocks, _THREADS_PER_BLOCK, *arguments))
    return sorted_votes, ranges
