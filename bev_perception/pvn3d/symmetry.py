"""The points of a symmetric object may vote for different poses that look alike.

Voting for each keypoint alone would mix those, or average them into none at all.
"""

import numpy as np

from bev_perception.arrays import Array
from bev_perception.pvn3d.voting import AGREEMENT

_PROPOSALS, _JUDGES = 32, 256


def one_equivalent(votes: Array, min_points: int) -> tuple[Array, float]:
    """From [point, landmark, 3], the landmarks that most points back, and their agreement."""
    judges = votes[:: -(-len(votes) // _JUDGES)]
    proposals = judges[:: -(-len(judges) // _PROPOSALS)]
    backing = _backs(judges, proposals[:, None]).sum(axis=1)
    # Once more from their middle, since a proposal is as noisy as any vote.
    middle = np.median(judges[_backs(judges, proposals[backing.argmax()])], axis=0)
    backers = votes[_backs(votes, middle)]
    if len(backers) < max(min_points, len(votes) / 20):
        return middle, 0
    landmarks = np.median(backers, axis=0).astype(float)
    return landmarks, float(_agrees(backers, landmarks).mean())


def _agrees(votes: Array, landmarks: Array) -> Array:
    offsets = votes - landmarks
    return np.einsum("...i,...i", offsets, offsets) < AGREEMENT**2


def _backs(votes: Array, landmarks: Array) -> Array:
    return _agrees(votes, landmarks).mean(axis=-1) > 2 / 3
