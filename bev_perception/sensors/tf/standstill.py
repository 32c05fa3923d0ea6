"""Tells odometry that has frozen from a vehicle that has stopped. Times are in nanoseconds.

A vehicle brakes before it stands. Frozen odometry goes from speed to one unchanging pose at once.
"""

from bisect import bisect_right
from collections.abc import Sequence
from math import dist

from bev_perception.sensors.stamps import SECOND
from bev_perception.sensors.tf.quaternion_pose import QuaternionPose

_LEAST_HOLD = SECOND // 5
"""How long a pose must be repeated. A slow source that is republished repeats it for less."""
_STEP = SECOND // 10
"""The least time over which a speed is measured."""
_MOST_BRAKING = 12
"""The hardest braking, in m/s²."""
_LEAST_SPEED = 2
"""The speed in m/s below which a small or a simulated robot may stop at once."""


class Standstill:
    """Judges each standstill of one link of TF, once."""

    def __init__(self) -> None:
        self._pose: QuaternionPose | None = None
        """The pose of the present standstill."""
        self._is_frozen = False

    def is_frozen(self, stamps: Sequence[int], poses: Sequence[QuaternionPose], now: int) -> bool:
        """Tell whether a link with these recent poses is frozen at a time."""
        index = bisect_right(stamps, now) - 1
        earlier = _step_back(stamps, index, _LEAST_HOLD)
        if earlier < 0 or poses[earlier] != poses[index]:
            self._pose = None
            return False
        if poses[index] != self._pose:
            self._pose = poses[index]
            while earlier and poses[earlier - 1] == self._pose:
                earlier -= 1
            self._is_frozen = _stops_at_once(stamps, poses, earlier)
        return self._is_frozen


def _stops_at_once(stamps: Sequence[int], poses: Sequence[QuaternionPose], stop: int) -> bool:
    """Tell whether the poses up to an index are too fast for a vehicle that stands there."""
    middle = _step_back(stamps, stop, _STEP)
    start = _step_back(stamps, middle, _STEP)
    if start < 0:
        return False

    def speed(first: int, last: int) -> float:
        return dist(poses[first][:3], poses[last][:3]) * SECOND / (stamps[last] - stamps[first])

    # Both steps must be fast, since one alone is a jump of a vehicle at rest.
    steady_speed = min(speed(start, middle), speed(middle, stop))
    seconds = (stamps[stop] - stamps[middle]) / SECOND
    mean_speed_of_hardest_braking = _MOST_BRAKING * seconds / 2
    return steady_speed > max(mean_speed_of_hardest_braking, _LEAST_SPEED)


def _step_back(stamps: Sequence[int], index: int, duration: int) -> int:
    """Return the index of the last stamp that is so long before another, or -1 if there is none."""
    return bisect_right(stamps, stamps[index] - duration) - 1 if index >= 0 else -1
