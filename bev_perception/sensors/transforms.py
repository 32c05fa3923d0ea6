"""Rigid transforms, and the poses of bodies and cameras. Angles are in radians."""

from collections.abc import Iterable
from math import atan2, cos, sin

import numpy as np

from bev_perception.arrays import Array, Transform

BODY_FROM_OPTICAL = np.array(
    [
        [0, 0, 1, 0],
        [-1, 0, 0, 0],
        [0, -1, 0, 0],
        [0, 0, 0, 1],
    ],
    float,
)
"""The rotation from a camera's optical frame (z forward, y down) to its body (x forward, z up)."""


def inverse(a_from_b: Transform) -> Transform:
    """Return b_from_a."""
    b_from_a = np.eye(4)
    b_from_a[:3, :3] = a_from_b[:3, :3].T
    b_from_a[:3, 3] = -a_from_b[:3, :3].T @ a_from_b[:3, 3]
    return b_from_a


def moved(a_from_b: Transform, points: Array) -> Array:
    """Return points [..., xyz] of frame b in frame a."""
    return points @ a_from_b[:3, :3].T + a_from_b[:3, 3]


def level_pose(yaw: float, position: Iterable[float] = (0, 0, 0)) -> Transform:
    """Return the pose of a body that is turned only about the vertical."""
    x, y, z = position
    cos_yaw = cos(yaw)
    sin_yaw = sin(yaw)
    return np.array(
        [
            [cos_yaw, -sin_yaw, 0, x],
            [sin_yaw, cos_yaw, 0, y],
            [0, 0, 1, z],
            [0, 0, 0, 1],
        ],
        float,
    )


def tilted_pose(pitch: float, roll: float) -> Transform:
    """Return a body's rotation as ROS gives it: pitch lowers its nose, and roll lifts its left."""
    cos_pitch = cos(pitch)
    sin_pitch = sin(pitch)
    cos_roll = cos(roll)
    sin_roll = sin(roll)
    return np.array(
        [
            [cos_pitch, sin_pitch * sin_roll, sin_pitch * cos_roll, 0],
            [0, cos_roll, -sin_roll, 0],
            [-sin_pitch, cos_pitch * sin_roll, cos_pitch * cos_roll, 0],
            [0, 0, 0, 1],
        ]
    )


def heading(base_from_camera: Transform) -> float:
    """Return the yaw of a camera's optical axis."""
    return atan2(base_from_camera[1, 2], base_from_camera[0, 2])


def camera_facing(yaw: float, position: Iterable[float]) -> Transform:
    """Return the pose of an upright, level camera's optical frame."""
    x, y, z = position
    cos_yaw = cos(yaw)
    sin_yaw = sin(yaw)
    return np.array(
        [
            [sin_yaw, 0.0, cos_yaw, x],
            [-cos_yaw, 0.0, sin_yaw, y],
            [0.0, -1.0, 0.0, z],
            [0.0, 0.0, 0.0, 1.0],
        ]
    )


def level_camera(base_from_camera: Transform) -> Transform:
    """Return the upright, level camera that has the same place and the same heading."""
    return camera_facing(heading(base_from_camera), base_from_camera[:3, 3])


def pitched_down(base_from_camera: Transform, angle: float) -> Transform:
    """Return a camera's pose, turned down about the level line that runs across its view."""
    base_from_heading = level_pose(heading(base_from_camera), base_from_camera[:3, 3])
    turn = base_from_heading @ tilted_pose(angle, 0) @ inverse(base_from_heading)
    return turn @ base_from_camera
