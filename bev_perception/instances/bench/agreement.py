"""How far two 2D detectors give the same instances."""

from bev_perception.ops.regions.box_nms import overlaps
from bev_perception.results.instances.instances import Instances

_LEAST_IOU = 0.9


def recovered_in_2d(expected: Instances, actual: Instances, score_error: float = 0.02) -> float:
    """Return the share of the expected instances that an actual one matches in all respects.

    A match has the same class, a score within `score_error`, and a box with an IoU of at least 0.9.
    """
    if len(expected) == 0:
        return 1.0
    # Each of these is [expected, actual].
    shared, union = overlaps(expected.array[:, :4], actual.array[:, :4])
    same_box = shared >= _LEAST_IOU * union
    same_score = abs(expected.array[:, 4:5] - actual.array[:, 4]) <= score_error
    same_class = expected.array[:, 5:] == actual.array[:, 5]
    return float((same_box & same_score & same_class).any(axis=1).mean())
