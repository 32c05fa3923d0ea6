"""How far the vehicle's body is pitched and rolled against the ground beneath it.

Odometry gives the body's attitude, which is the sum of its tilt and of the slope of the ground.
Wheels follow the ground, so the body is pitched only where it points away from its own path. Its
path says nothing of roll, which is believed only as far as a bend explains it.
"""

from math import asin, atan, atan2, hypot, radians

import numpy as np

from bev_perception.arrays import Transform
from bev_perception.sensors.poses import tilted_pose
from bev_perception.sensors.stamps import SECOND

LARGEST_TILT = radians(2.5)
"""More than a suspension gives is taken for a hill, up which the odometry does not climb."""
_STRIDE = 1.0
"""The metres of path from which a pitch is taken."""
_MOST_LEAN = radians(1)
"""For each m/s² of sideways acceleration."""


class BodyTilt:
    def __init__(self) -> None:
        self._stride_start: tuple[int, Transform] | None = None
        self._ground_up = np.zeros(3)
        """In the odometry frame, as of the start of the stride."""

    def at(self, stamp_ns: int, odom_from_base: Transform, since_ns: int) -> tuple[float, float]:
        """Return the pitch and the roll. Poses before `since_ns` do not lead to this one."""
        if not (self._stride_start and since_ns <= self._stride_start[0] <= stamp_ns):
            self._stride_start, self._ground_up = (stamp_ns, odom_from_base), odom_from_base[:3, 2]
        (start_ns, start), rotation = self._stride_start, odom_from_base[:3, :3]
        # The mean of the two attitudes follows the path over a crest or through a dip.
        travel = odom_from_base[:3, 3] - start[:3, 3]
        ahead, _, climb = (travel @ (start[:3, :3] + rotation) / 2).tolist()
        if abs(ahead) >= _STRIDE and stamp_ns > start_ns:
            turn = atan2(start[:3, 1] @ rotation[:, 0], start[:3, 0] @ rotation[:, 0])
            lean = _MOST_LEAN * turn * ahead / ((stamp_ns - start_ns) / SECOND) ** 2
            roll = min(max(self._against_ground(rotation)[1], min(lean, 0)), max(lean, 0))
            self._ground_up = rotation @ tilted_pose(atan(climb / ahead), roll)[2, :3]
            self._stride_start = stamp_ns, odom_from_base
        pitch, roll = self._against_ground(rotation)
        return (pitch, roll) if hypot(pitch, roll) <= LARGEST_TILT else (0.0, 0.0)

    def _against_ground(self, odom_from_base: Transform) -> tuple[float, float]:
        x, y, z = (self._ground_up @ odom_from_base).tolist()
        return asin(min(max(-x, -1), 1)), atan2(y, z)
