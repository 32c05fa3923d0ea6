"""Rigid transforms."""

from collections.abc import Iterable
from math import atan2, cos, sin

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


def tilted_pose(pitch: float, roll: float) -> Transform:
    """Return a body's rotation as ROS gives it: pitch lowers its nose, and roll lifts its left."""
    (c, s), (cr, sr) = ((cos(angle), sin(angle)) for angle in (pitch, roll))
    return np.array(
        [[c, s * sr, s * cr, 0], [0, cr, -sr, 0], [-s, c * sr, c * cr, 0], [0, 0, 0, 1]]
    )


def heading(base_from_camera: Transform) -> float:
    """Return the yaw of a camera's optical axis."""
    return atan2(base_from_camera[1, 2], base_from_camera[0, 2])


def camera_facing(yaw: float, position: Iterable[float]) -> Transform:
    """Return the pose of an upright, level camera's optical frame."""
    (x, y, z), c, s = position, cos(yaw), sin(yaw)
    return np.array([s, 0.0, c, x, -c, 0.0, s, y, 0.0, -1.0, 0.0, z, 0, 0, 0, 1.0]).reshape(4, 4)


def level_camera(base_from_camera: Transform) -> Transform:
    """Return the upright, level camera that has the same place and the same heading."""
    return camera_facing(heading(base_from_camera), base_from_camera[:3, 3])


def pitched_down(base_from_camera: Transform, angle: float) -> Transform:
    """Turn a camera down about the level line that runs across its view."""
    base_from_heading = level_pose(heading(base_from_camera), base_from_camera[:3, 3])
    turn = base_from_heading @ tilted_pose(angle, 0) @ inverse(base_from_heading)
    return turn @ base_from_camera
