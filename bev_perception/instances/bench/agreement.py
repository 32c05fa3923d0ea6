"""How far two 2D detectors give the same instances."""

from bev_perception.ops.regions.box_nms import overlaps
from bev_perception.results.instances.instances import Instances


def recovered_in_2d(expected: Instances, actual: Instances, score_error: float = 0.02) -> float:
    """The share of instances with a match in class and score, and an IoU of 0.9."""
    a, b = expected.array, actual.array
    shared, union = overlaps(a[:, :4], b[:, :4])
    alike = (
        (a[:, 5:] == b[:, 5]) & (abs(a[:, 4:5] - b[:, 4]) <= score_error) & (shared >= 0.9 * union)
    )
    return float(alike.any(axis=1).mean()) if len(a) else 1.0
