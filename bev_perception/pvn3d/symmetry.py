"""Picks one pose of a symmetric object, whose points may vote for different poses that look alike.

Voting for each keypoint alone would mix those poses, or average them into none at all.
"""

from math import ceil

import numpy as np

from bev_perception.arrays import Array
from bev_perception.pvn3d.voting import AGREEMENT

_MOST_PROPOSALS = 32
"""The most points whose votes are tried as the object's landmarks."""
_MOST_JUDGES = 256
"""The most points against whose votes each proposal is tried."""
_BACKING_SHARE = 2 / 3
"""A point backs some landmarks if more than this share of its votes agree with them."""
_POINTS_PER_BACKER = 20
"""At least one point in this many must back the chosen landmarks."""


def one_equivalent(votes: Array, min_points: int) -> tuple[Array, float]:
    """Return the landmarks that most points back, and the share of their votes that agree.

    `votes` is [point, landmark, 3]. The share is 0 if too few points back the landmarks.
    """
    judges = _thinned(votes, _MOST_JUDGES)
    proposals = _thinned(judges, _MOST_PROPOSALS)
    backing = _backs(judges, proposals[:, None]).sum(axis=1)
    best_proposal = proposals[backing.argmax()]

    # A proposal is as noisy as any vote, so start once more from the middle of its backers.
    middle = np.median(judges[_backs(judges, best_proposal)], axis=0)
    backers = votes[_backs(votes, middle)]
    if len(backers) < max(min_points, len(votes) / _POINTS_PER_BACKER):
        return middle, 0
    landmarks = np.median(backers, axis=0).astype(float)
    return landmarks, float(_agrees(backers, landmarks).mean())


def _thinned(votes: Array, most: int) -> Array:
    """Return the votes of at most that many points, at even steps."""
    step = ceil(len(votes) / most)
    return votes[::step]


def _agrees(votes: Array, landmarks: Array) -> Array:
    """Return whether each vote is near its landmark."""
    offsets = votes - landmarks
    return np.einsum("...i,...i", offsets, offsets) < AGREEMENT**2


def _backs(votes: Array, landmarks: Array) -> Array:
    """Return whether each point backs the landmarks as a whole."""
    return _agrees(votes, landmarks).mean(axis=-1) > _BACKING_SHARE
