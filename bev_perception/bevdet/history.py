"""Which saved BEV features stand for the past frames. The features themselves live in `align`."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

from bev_perception.arrays import Transform
from bev_perception.sensors.stamps import SECOND

_SPACING = 30_000_000
"""Frames closer than this are not all saved, which bounds memory at any camera rate."""
_SCRATCH_SLOT = 0
MOTION_TOLERANCE = 0.25
"""The share of the interval by which a past frame may be off, and still give velocities."""


def speed_factor(ages: Sequence[float | None], interval: float) -> float:
    """What corrects the network's velocities, given its past frames' true ages in seconds.

    It reads a displacement as if the ages were whole intervals. This is their least-squares ratio.
    """
    pairs = [(interval * slot, age) for slot, age in enumerate(ages, start=1) if age is not None]
    return sum(n * n for n, _ in pairs) / sum(n * age for n, age in pairs) if pairs else 1.0


class Saved(NamedTuple):
    slot: int
    stamp_ns: int
    odom_from_base: Transform
    cameras: frozenset[int]


class Choice(NamedTuple):
    slot: int
    """Where the current frame is saved."""
    past: list[Saved | None]
    """Newest first. None where no frame has the right age."""
    shows_motion: bool
    """Whether the newest past frame is as old as those of training were."""
    speed_factor: float = 1.0


class History:
    def __init__(self, past_frames: int, interval: float) -> None:
        self._interval = round(interval * SECOND)
        self._ages = [self._interval * (index + 1) for index in range(past_frames)]
        self._longest_age = self._ages[-1] + self._interval // 2 if past_frames else 0
        self._saved: list[Saved] = []
        self.capacity = ceil(self._longest_age / _SPACING) + 2

    def clear(self) -> None:
        self._saved = []

    def __len__(self) -> int:
        return len(self._saved)

    def advance(
        self,
        stamp_ns: int,
        odom_from_base: Transform | None,
        odometry_since_ns: int = 0,
        cameras: frozenset[int] = frozenset(),
    ) -> Choice:
        """Only frames of the same cameras are used: a blind sector would look like motion."""
        if self._saved and stamp_ns <= self._saved[-1].stamp_ns:
            self.clear()
        oldest = max(stamp_ns - self._longest_age, odometry_since_ns)
        self._saved = [old for old in self._saved if old.stamp_ns >= oldest]
        if odom_from_base is None or not self._ages:
            return Choice(_SCRATCH_SLOT, [None] * len(self._ages), False)

        alike = [old for old in self._saved if old.cameras == cameras]
        past = [_nearest(alike, stamp_ns - age, self._interval // 2) for age in self._ages]
        tolerance = round(MOTION_TOLERANCE * self._interval)
        shows_motion = _nearest(alike, stamp_ns - self._interval, tolerance) is not None
        ages = [(stamp_ns - old.stamp_ns) / SECOND if old else None for old in past]
        factor = speed_factor(ages, self._interval / SECOND)
        if self._saved and stamp_ns - self._saved[-1].stamp_ns < _SPACING:
            return Choice(_SCRATCH_SLOT, past, shows_motion, factor)
        slot = min(set(range(1, self.capacity)).difference(old.slot for old in self._saved))
        self._saved.append(Saved(slot, stamp_ns, odom_from_base, cameras))
        return Choice(slot, past, shows_motion, factor)


def _nearest(saved: Sequence[Saved], stamp_ns: int, tolerance: int) -> Saved | None:
    near = (old for old in saved if abs(old.stamp_ns - stamp_ns) < tolerance)
    return min(near, key=lambda old: abs(old.stamp_ns - stamp_ns), default=None)
