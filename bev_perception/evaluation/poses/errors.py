"""The errors of a pose, as PVN3D measures them. Lengths are in metres."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from bev_perception.arrays import Array, Transform
from bev_perception.sensors.transforms import moved

AUC_LIMIT = 0.1


def add(points: Array, estimate: Transform, truth: Transform) -> float:
    """The mean distance between each model point's two places."""
    return float(np.linalg.norm(moved(estimate, points) - moved(truth, points), axis=1).mean())


def add_s(points: Array, estimate: Transform, truth: Transform) -> float:
    """The same to the nearest estimated point, which forgives a symmetry."""
    return float(KDTree(moved(estimate, points)).query(moved(truth, points))[0].mean())


def auc(errors: Sequence[float]) -> float:
    """The area under accuracy against error, in percent. Each step counts at its upper end."""
    steps = sorted(error for error in errors if error <= AUC_LIMIT)
    within = [*range(1, len(steps) + 1), len(steps)]
    return float(100 * np.diff([0, *steps, AUC_LIMIT]) @ within / AUC_LIMIT / len(errors))
