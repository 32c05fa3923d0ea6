"""The vehicle's poses, and since when they have been continuous."""

from collections.abc import Sequence
from math import acos, dist

import numpy as np

from bev_perception.arrays import Transform
from bev_perception.sensors.stamps import SECOND
from bev_perception.sensors.tf.transform_tree import TransformError, TransformTree

_STEP, _LONG_STEP = SECOND // 20, SECOND // 4
"""The longer one finds a jump that interpolation between sparse poses has spread out."""
_LOOK_BACK = SECOND
_JUMP_METRES, _JUMP_RADIANS = 0.3, 0.1
_STAMP_JITTER = 0.03
"""Seconds. At speed, a pose with a stamp that far off is no jump."""
_ACCELERATION = 10
"""The most that a vehicle makes, in m/s² and in rad/s²."""


class Odometry:
    def __init__(self, tree: TransformTree) -> None:
        self._tree = tree
        self._checked = self.since_ns = 0
        self.jumped = False
        """Whether the last set's poses follow a jump."""

    def poses(self, odom: str, base: str, stamps: Sequence[int]) -> list[Transform]:
        """odom_from_base at a set's exposures. It also brings `since_ns` up to date."""
        poses = {
            stamp: self._tree.lookup(odom, base, stamp)
            for stamp in sorted(set(stamps), reverse=True)
        }
        first, last = min(stamps), max(stamps)
        if not 0 <= last - self._checked < _LOOK_BACK:
            self._checked = self.since_ns = last - _LOOK_BACK
        self.jumped = False
        self._find_break(odom, base, last, poses[last], _STEP, oldest=last - 2 * _LOOK_BACK)
        self._find_break(odom, base, last, poses[last], _LONG_STEP, oldest=self.since_ns)
        self._checked = last
        if self.since_ns > first and last > first:
            before = self._pose(odom, base, 2 * first - last)
            if before is not None and _jumps(before, poses[first], poses[last], last - first):
                raise TransformError(f"the pose of {base!r} in {odom!r} jumped between exposures")
        return [poses[stamp] for stamp in stamps]

    def _find_break(
        self, odom: str, base: str, now: int, pose: Transform, step: int, oldest: int
    ) -> None:
        """Steps back through the time since the last set, but not past `oldest`."""
        later = [pose]
        for stamp in range(now - step, max(self._checked - 2 * step, oldest - 1), -step):
            earlier = self._pose(odom, base, stamp)
            if earlier is None:
                self.since_ns = max(self.since_ns, stamp)
                return
            if len(later) == 2 and _jumps(earlier, later[0], later[1], step):
                self.since_ns, self.jumped = max(self.since_ns, stamp + 2 * step), True
                return
            later = [earlier, later[0]]

    def _pose(self, odom: str, base: str, stamp: int) -> Transform | None:
        try:
            return self._tree.lookup(odom, base, stamp)
        except TransformError:
            return None


def _jumps(first: Transform, second: Transform, third: Transform, step_ns: int) -> bool:
    """Whether two successive steps differ by more than a vehicle can make them."""
    seconds, (a, b, c) = step_ns / SECOND, (pose[:3, 3].tolist() for pose in (first, second, third))
    speed = min(dist(a, b), dist(b, c)) / seconds
    slack = _ACCELERATION * seconds**2
    allowed = _JUMP_METRES + _STAMP_JITTER * speed + slack
    turns = first[:3, :3].T @ second[:3, :3], second[:3, :3].T @ third[:3, :3]
    cosine = (np.vdot(*turns) - 1) / 2
    swerve = acos(min(max(cosine, -1), 1))
    expected = [2 * near - far for far, near in zip(a, b, strict=True)]
    return dist(c, expected) > allowed or swerve > _JUMP_RADIANS + slack
