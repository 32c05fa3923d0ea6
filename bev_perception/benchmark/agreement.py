"""How far two detectors give the same boxes."""

import numpy as np

from bev_perception.arrays import Array
from bev_perception.instances.instances import Instances
from bev_perception.ops.box_nms import overlaps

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


def recovered_in_2d(expected: Instances, actual: Instances, score_error: float = 0.02) -> float:
    """The share of instances with a match in class and score, and an IoU of 0.9."""
    a, b = expected.array, actual.array
    shared, union = overlaps(a[:, :4], b[:, :4])
    alike = (
        (a[:, 5:] == b[:, 5]) & (abs(a[:, 4:5] - b[:, 4]) <= score_error) & (shared >= 0.9 * union)
    )
    return float(alike.any(axis=1).mean()) if len(a) else 1.0
