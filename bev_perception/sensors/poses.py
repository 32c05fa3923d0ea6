"""Rigid transforms."""

from collections.abc import Iterable
from math import cos, sin

import numpy as np

from bev_perception.arrays import Array, Transform

BODY_FROM_OPTICAL = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])


def inverse(a_from_b: Transform) -> Transform:
    b_from_a = np.eye(4)
    b_from_a[:3, :3] = a_from_b[:3, :3].T
    b_from_a[:3, 3] = -a_from_b[:3, :3].T @ a_from_b[:3, 3]
    return b_from_a


def moved(a_from_b: Transform, points: Array) -> Array:
    return points @ a_from_b[:3, :3].T + a_from_b[:3, 3]


def level_pose(yaw: float, position: Iterable[float] = (0, 0, 0)) -> Transform:
    (x, y, z), c, s = position, cos(yaw), sin(yaw)
    return np.array([[c, -s, 0, x], [s, c, 0, y], [0, 0, 1, z], [0, 0, 0, 1]], float)
