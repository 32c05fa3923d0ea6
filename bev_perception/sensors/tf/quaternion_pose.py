"""Poses as TF sends them: a translation and a quaternion, in plain floats for speed."""

import math

import numpy as np

from bev_perception.arrays import Array, Transform

QuaternionPose = tuple[float, ...]
"""A translation x, y, z, followed by a unit quaternion x, y, z, w."""

_TINY_ANGLE = 1e-9
"""The least angle between two quaternions, so that equal ones cause no division by zero."""


def pose_matrix(pose: QuaternionPose) -> Transform:
    """Return a pose as a 4x4 matrix."""
    tx, ty, tz, x, y, z, w = pose
    return np.array(
        [
            [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w), tx],
            [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w), ty],
            [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y), tz],
            [0, 0, 0, 1],
        ]
    )


def pose_between(before: QuaternionPose, after: QuaternionPose, fraction: float) -> QuaternionPose:
    """Interpolate the position along a line, and the rotation along the shorter arc."""
    pairs = list(zip(before, after, strict=True))
    position_pairs = pairs[:3]
    quaternion_pairs = pairs[3:]
    position = [a + fraction * (b - a) for a, b in position_pairs]

    # SciPy's Slerp takes many times as long, and this runs for every image.
    cosine = sum(a * b for a, b in quaternion_pairs)
    angle = max(math.acos(min(abs(cosine), 1.0)), _TINY_ANGLE)
    before_weight = math.sin((1 - fraction) * angle) / math.sin(angle)
    after_weight = math.sin(fraction * angle) / math.sin(angle)
    # A quaternion and its negative are the same rotation. The nearer one gives the shorter arc.
    after_weight = math.copysign(after_weight, cosine)
    quaternion = [before_weight * a + after_weight * b for a, b in quaternion_pairs]
    return (*position, *quaternion)


def angle_between(rotation: Array, other: Array) -> float:
    """Return the angle of the turn that takes one 3x3 rotation to the other."""
    trace = np.vdot(rotation, other)  # This is the trace of rotation.T @ other.
    cosine = (trace - 1) / 2
    return math.acos(min(max(cosine, -1), 1))
