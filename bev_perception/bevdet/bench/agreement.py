"""How far two detectors give the same boxes."""

import numpy as np

from bev_perception.arrays import Array

TOLERANCES = {"center": 0.1, "size": 0.1, "yaw": 0.1, "velocity": 0.1, "score": 0.01, "label": 0}
"""The most by which each field may differ, in metres, radians and metres a second."""


def recovered(expected: Array, actual: Array) -> float:
    """Return the share of the expected BOX records that an actual one matches in every field."""
    if len(expected) == 0:
        return 1.0 if len(actual) == 0 else 0.0
    matches = np.ones((len(expected), len(actual)), bool)
    for field, tolerance in TOLERANCES.items():
        difference = expected[field][:, None] - actual[field]
        if field == "yaw":
            difference = np.angle(np.exp(1j * difference))  # This wraps it to within half a turn.
        distance = np.linalg.norm(np.atleast_3d(difference), axis=2)
        matches &= distance <= tolerance
    return float(matches.any(axis=1).mean())
