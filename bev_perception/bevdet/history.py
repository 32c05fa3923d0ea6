"""Which saved BEV features stand for the past frames. The features themselves live in `align`."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

from bev_perception.arrays import Transform
from bev_perception.sensors.stamps import SECOND

MOTION_TOLERANCE = 0.25
"""The share of the interval by which a past frame may be off, and still give velocities."""
_LEAST_SPACING_NS = 30_000_000
"""The least time between saved frames, which bounds memory at any camera rate."""
_SCRATCH_SLOT = 0
"""The slot of a current frame that is not kept for later ones."""


def speed_factor(ages: Sequence[float | None], interval: float) -> float:
    """Return the factor that corrects the network's velocities for its past frames' true ages.

    The network reads a displacement as if the ages were whole intervals. The factor is the
    least-squares ratio of those to the true ages, which are in seconds, and None where missing.
    """
    pairs = [(interval * steps, age) for steps, age in enumerate(ages, start=1) if age is not None]
    if not pairs:
        return 1.0
    squares = sum(assumed * assumed for assumed, _ in pairs)
    products = sum(assumed * true for assumed, true in pairs)
    return squares / products


class SavedFrame(NamedTuple):
    """A frame whose BEV features are kept in a slot."""

    slot: int
    stamp_ns: int
    odom_from_base: Transform
    cameras: frozenset[int]


class Choice(NamedTuple):
    """Where the current frame is saved, and which saved frames are its past."""

    slot: int
    past: list[SavedFrame | None]
    """The past frames, newest first, with None where no saved frame has the right age."""
    shows_motion: bool
    """Whether the newest past frame is as old as those of training were."""
    speed_factor: float = 1.0


class History:
    """The record of which frames are saved in which slots. Its length is their number."""

    def __init__(self, past_frames: int, interval: float) -> None:
        """Keep enough for that many past frames, `interval` seconds apart."""
        self._interval_ns = round(interval * SECOND)
        self._wanted_ages_ns = [self._interval_ns * (index + 1) for index in range(past_frames)]
        self._longest_age_ns = 0
        if past_frames:
            self._longest_age_ns = self._wanted_ages_ns[-1] + self._interval_ns // 2
        self._saved: list[SavedFrame] = []
        self.capacity = ceil(self._longest_age_ns / _LEAST_SPACING_NS) + 2
        """The number of slots: those of the past, one for the current frame and the scratch one."""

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
        """Choose the past frames of a new frame, and a slot for the frame itself."""
        self._forget_unusable(stamp_ns, odometry_since_ns)
        if odom_from_base is None or not self._wanted_ages_ns:
            no_past: list[SavedFrame | None] = [None] * len(self._wanted_ages_ns)
            return Choice(_SCRATCH_SLOT, no_past, shows_motion=False)

        # Only frames of the same cameras are used: a blind sector would look like motion.
        alike = [saved for saved in self._saved if saved.cameras == cameras]
        half_interval_ns = self._interval_ns // 2
        past = [_nearest(alike, stamp_ns - age, half_interval_ns) for age in self._wanted_ages_ns]

        tolerance_ns = round(MOTION_TOLERANCE * self._interval_ns)
        shows_motion = _nearest(alike, stamp_ns - self._interval_ns, tolerance_ns) is not None
        ages = [(stamp_ns - saved.stamp_ns) / SECOND if saved else None for saved in past]
        factor = speed_factor(ages, self._interval_ns / SECOND)

        slot = self._take_slot(stamp_ns, odom_from_base, cameras)
        return Choice(slot, past, shows_motion, factor)

    def _forget_unusable(self, stamp_ns: int, odometry_since_ns: int) -> None:
        """Forget frames that are too old or precede a break in odometry, or all if time is back."""
        if self._saved and stamp_ns <= self._saved[-1].stamp_ns:
            self.clear()
        oldest_ns = max(stamp_ns - self._longest_age_ns, odometry_since_ns)
        self._saved = [saved for saved in self._saved if saved.stamp_ns >= oldest_ns]

    def _take_slot(self, stamp_ns: int, odom_from_base: Transform, cameras: frozenset[int]) -> int:
        """Save a frame in a free slot, or give it the scratch slot if it follows too soon."""
        if self._saved and stamp_ns - self._saved[-1].stamp_ns < _LEAST_SPACING_NS:
            return _SCRATCH_SLOT
        taken = {saved.slot for saved in self._saved}
        slot = min(set(range(_SCRATCH_SLOT + 1, self.capacity)) - taken)
        self._saved.append(SavedFrame(slot, stamp_ns, odom_from_base, cameras))
        return slot


def _nearest(frames: Sequence[SavedFrame], stamp_ns: int, tolerance_ns: int) -> SavedFrame | None:
    """Return the frame that is nearest to a time, if any is within the tolerance."""
    near = (frame for frame in frames if abs(frame.stamp_ns - stamp_ns) < tolerance_ns)
    return min(near, key=lambda frame: abs(frame.stamp_ns - stamp_ns), default=None)
