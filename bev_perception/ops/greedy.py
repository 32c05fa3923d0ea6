"""The serial half of greedy suppression, for boxes of any shape."""

import numpy as np

from bev_perception.arrays import Array

MAX_BOXES = 1024


def survivors(suppresses: Array) -> Array:
    """`suppresses[i, j]` says that box i, if it survives, removes the later box j."""
    keep = np.ones(len(suppresses), bool)
    for box in np.flatnonzero(suppresses.any(axis=1)):
        if keep[box]:
            keep &= ~suppresses[box]
    return keep
