"""How far the vehicle's body is pitched and rolled against the ground beneath it.

Odometry gives the body's attitude, which is the sum of its tilt and of the slope of the ground.
Wheels follow the ground, so the body is pitched only where it points away from its own path. Its
path says nothing of roll, which is believed only as far as a bend explains it.

The slope is estimated anew after each *stride*, a short stretch of the path.
"""

from math import asin, atan, atan2, hypot, radians
from typing import NamedTuple

import numpy as np

from bev_perception.arrays import Array, Transform
from bev_perception.sensors.stamps import SECOND
from bev_perception.sensors.transforms import tilted_pose

LARGEST_TILT = radians(2.5)
"""The most tilt that a suspension gives. More is taken for a hill that odometry does not climb."""
_STRIDE_METRES = 1.0
"""The length of path from which a pitch is taken."""
_MOST_LEAN = radians(1)
"""The largest roll that is believed for each m/s² of sideways acceleration."""


class _StampedPose(NamedTuple):
    stamp_ns: int
    odom_from_base: Transform


class BodyTilt:
    """An estimate of the body's tilt, which follows the vehicle's successive poses."""

    def __init__(self) -> None:
        self._stride_start: _StampedPose | None = None
        self._last_stride: Array | None = None
        """The displacement over the last whole stride, in the odometry frame."""
        self._ground_up = np.zeros(3)
        """The normal of the ground in the odometry frame, as of the start of the stride."""

    def at(self, stamp_ns: int, odom_from_base: Transform, since_ns: int) -> tuple[float, float]:
        """Take the next pose, and return its pitch and its roll in radians.

        Poses before `since_ns` do not lead to this one.
        """
        now = _StampedPose(stamp_ns, odom_from_base)
        start = self._stride_start
        if start is None or not since_ns <= start.stamp_ns <= stamp_ns:
            self._restart(now)
        elif stamp_ns > start.stamp_ns:
            self._advance(start, now)

        pitch, roll = self._against_ground(odom_from_base[:3, :3])
        return (pitch, roll) if hypot(pitch, roll) <= LARGEST_TILT else (0.0, 0.0)

    def _restart(self, now: _StampedPose) -> None:
        """Begin a new path, on which the body is taken to stand level at first."""
        self._stride_start = now
        self._last_stride = None
        self._ground_up = now.odom_from_base[:3, 2]

    def _advance(self, start: _StampedPose, now: _StampedPose) -> None:
        """If the vehicle has made a whole stride, estimate the ground anew and begin the next."""
        start_rotation = start.odom_from_base[:3, :3]
        rotation = now.odom_from_base[:3, :3]
        forward = rotation[:, 0]
        stride = now.odom_from_base[:3, 3] - start.odom_from_base[:3, 3]
        metres_ahead = float(stride @ forward)
        if abs(metres_ahead) < _STRIDE_METRES:
            return

        seconds = (now.stamp_ns - start.stamp_ns) / SECOND
        turn = atan2(start_rotation[:, 1] @ forward, start_rotation[:, 0] @ forward)
        sideways_acceleration = turn * metres_ahead / seconds**2
        _, apparent_roll = self._against_ground(rotation)
        roll = _at_most(apparent_roll, _MOST_LEAN * sideways_acceleration)
        pitch = self._pitch_after(stride, start_rotation, rotation)

        up_in_base = tilted_pose(pitch, roll)[2, :3]
        self._ground_up = rotation @ up_in_base
        self._stride_start = now
        self._last_stride = stride

    def _pitch_after(self, stride: Array, start_rotation: Array, rotation: Array) -> float:
        """Return the pitch against the path at the end of a stride."""
        pitch = _climb(stride, rotation)
        # On a crest or in a dip, the path goes on curving from the stride's middle to its end.
        # That shows both in the body's attitude and in the path, whereas braking shows in one.
        middle_attitude = start_rotation + rotation  # Its scale does not matter.
        curve = _climb(stride, middle_attitude) - pitch
        if self._last_stride is not None:
            length, last_length = np.linalg.norm([stride, self._last_stride], axis=1).tolist()
            change = pitch - _climb(self._last_stride, rotation)
            curve_of_path = change * length / (length + last_length)
            curve = _at_most(curve, curve_of_path)
        return pitch + curve

    def _against_ground(self, rotation: Array) -> tuple[float, float]:
        """Return the pitch and the roll of an attitude against the ground as last estimated."""
        x, y, z = (self._ground_up @ rotation).tolist()
        pitch = asin(min(max(-x, -1), 1))
        roll = atan2(y, z)
        return pitch, roll


def _climb(stride: Array, rotation: Array) -> float:
    """Return the angle by which the path rises towards the nose of a body with that attitude."""
    ahead, _, up = (stride @ rotation).tolist()
    return atan(up / ahead) if ahead else 0.0


def _at_most(angle: float, limit: float) -> float:
    """Return the part of an angle that lies between zero and the limit, whatever its sign."""
    lowest = min(limit, 0)
    highest = max(limit, 0)
    return min(max(angle, lowest), highest)
