"""How far the vehicle's body is pitched and rolled against the ground beneath it.

Odometry gives the body's attitude, which is the sum of its tilt and of the slope of the ground.
Wheels follow the ground, so the body is pitched only where it points away from its own path. Its
path says nothing of roll, which is believed only as far as a bend explains it.
"""

from math import asin, atan, atan2, hypot, radians

import numpy as np

from bev_perception.arrays import Array, Transform
from bev_perception.sensors.stamps import SECOND
from bev_perception.sensors.transforms import tilted_pose

LARGEST_TILT = radians(2.5)
"""More than a suspension gives is taken for a hill, up which the odometry does not climb."""
_STRIDE = 1.0
"""The metres of path from which a pitch is taken."""
_MOST_LEAN = radians(1)
"""For each m/s² of sideways acceleration."""


class BodyTilt:
    def __init__(self) -> None:
        self._stride_start: tuple[int, Transform] | None = None
        self._last_stride: Array | None = None
        self._ground_up = np.zeros(3)
        """In the odometry frame, as of the start of the stride."""

    def at(self, stamp_ns: int, odom_from_base: Transform, since_ns: int) -> tuple[float, float]:
        """Return the pitch and the roll. Poses before `since_ns` do not lead to this one."""
        if not (self._stride_start and since_ns <= self._stride_start[0] <= stamp_ns):
            self._stride_start, self._last_stride = (stamp_ns, odom_from_base), None
            self._ground_up = odom_from_base[:3, 2]
        (start_ns, start), rotation = self._stride_start, odom_from_base[:3, :3]
        stride = odom_from_base[:3, 3] - start[:3, 3]
        ahead = float(stride @ rotation[:, 0])
        if abs(ahead) >= _STRIDE and stamp_ns > start_ns:
            turn = atan2(start[:3, 1] @ rotation[:, 0], start[:3, 0] @ rotation[:, 0])
            sideways_acceleration = turn * ahead / ((stamp_ns - start_ns) / SECOND) ** 2
            roll = _at_most(self._against_ground(rotation)[1], _MOST_LEAN * sideways_acceleration)
            pitch = self._pitch_after(stride, start[:3, :3], rotation)
            self._ground_up = rotation @ tilted_pose(pitch, roll)[2, :3]
            self._stride_start, self._last_stride = (stamp_ns, odom_from_base), stride
        pitch, roll = self._against_ground(rotation)
        return (pitch, roll) if hypot(pitch, roll) <= LARGEST_TILT else (0.0, 0.0)

    def _pitch_after(self, stride: Array, first_rotation: Array, rotation: Array) -> float:
        """Return the pitch against the path at the end of a stride."""
        pitch = _climb(stride, rotation)
        # On a crest or in a dip, the path goes on curving from the stride's middle to its end.
        # That shows both in the body's attitude and in the path, whereas braking shows in one.
        curve = _climb(stride, first_rotation + rotation) - pitch
        if self._last_stride is not None:
            length, last_length = np.linalg.norm([stride, self._last_stride], axis=1).tolist()
            change = pitch - _climb(self._last_stride, rotation)
            curve = _at_most(curve, change * length / (length + last_length))
        return pitch + curve

    def _against_ground(self, rotation: Array) -> tuple[float, float]:
        x, y, z = (self._ground_up @ rotation).tolist()
        return asin(min(max(-x, -1), 1)), atan2(y, z)


def _climb(stride: Array, rotation: Array) -> float:
    """Return the angle by which the path rises towards the nose of a body with that attitude."""
    ahead, _, up = (stride @ rotation).tolist()
    return atan(up / ahead) if ahead else 0.0


def _at_most(angle: float, limit: float) -> float:
    """Return the part of an angle that lies between zero and the limit, whatever its sign."""
    return min(max(angle, min(limit, 0)), max(limit, 0))
