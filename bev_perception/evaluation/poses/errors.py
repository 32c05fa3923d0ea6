"""The errors of a pose, as PVN3D measures them. Lengths are in metres."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from bev_perception.arrays import Array, Transform
from bev_perception.sensors.transforms import moved

AUC_LIMIT = 0.1
"""The error at which the curve of accuracy ends."""


def add(points: Array, estimate: Transform, truth: Transform) -> float:
    """Return ADD: the mean distance between each model point's estimated and true place."""
    offsets = moved(estimate, points) - moved(truth, points)
    return float(np.linalg.norm(offsets, axis=1).mean())


def add_s(points: Array, estimate: Transform, truth: Transform) -> float:
    """Return ADD-S: the mean distance from each true point to the nearest estimated one.

    Unlike ADD, it forgives a symmetry.
    """
    estimated_points = KDTree(moved(estimate, points))
    distances, _ = estimated_points.query(moved(truth, points))
    return float(distances.mean())


def auc(errors: Sequence[float]) -> float:
    """Return the area under the curve of accuracy against error, in percent.

    Each step of the curve counts with the accuracy at its upper end.
    """
    step_ends = sorted(error for error in errors if error <= AUC_LIMIT)
    step_widths = np.diff([0, *step_ends, AUC_LIMIT])
    # The last step runs on to the limit, and gains no pose.
    poses_within = [*range(1, len(step_ends) + 1), len(step_ends)]
    return float(100 * step_widths @ poses_within / AUC_LIMIT / len(errors))
