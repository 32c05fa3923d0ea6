"""How far two detectors give the same boxes."""

import numpy as np

from bev_perception.arrays import Array

TOLERANCES = {"center": 0.1, "size": 0.1, "yaw": 0.1, "velocity": 0.1, "score": 0.01, "label": 0}
"""In metres, radians and metres a second."""


def recovered(expected: Array, actual: Array) -> float:
    """The share of the expected BOX records that an actual one matches in every field."""
    matches = np.ones((len(expected), len(actual)), bool)
    for field, tolerance in TOLERANCES.items():
        difference = expected[field][:, None] - actual[field]
        if field == "yaw":
            difference = np.angle(np.exp(1j * difference))
        distance = np.linalg.norm(np.atleast_3d(difference), axis=2)
        matches &= distance <= tolerance
    return float(matches.any(axis=1).mean()) if len(expected) else float(not len(actual))
