"""The serial half of greedy suppression, for boxes of any shape."""

import numpy as np

from bev_perception.arrays import Array

MAX_BOXES = 1024
"""The most boxes that greedy.cuh can sweep: each of a warp's 32 threads holds 32 verdicts."""


def survivors(suppresses: Array) -> Array:
    """Return whether each box survives, when the boxes take their turns in order.

    `suppresses[i, j]` says that box i, if it survives, removes the later box j.
    """
    keep = np.ones(len(suppresses), bool)
    for box in np.flatnonzero(suppresses.any(axis=1)):
        if keep[box]:
            keep &= ~suppresses[box]
    return keep
