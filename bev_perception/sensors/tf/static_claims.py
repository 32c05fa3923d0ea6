"""Tells static transforms that contradict each other from one that replaces another.

TF keeps whichever came last, and the order of two latched publishers is chance. So two transforms
of one frame are *rivals* if both were there when the images began, or if they bear the same stamp.
One that is stamped later is a new calibration. Times are in nanoseconds.
"""

from collections import defaultdict
from typing import NamedTuple

from bev_perception.sensors.stamps import SECOND
from bev_perception.sensors.tf.quaternion_pose import QuaternionPose

_START_UP = SECOND
"""The time after the first image within which a transform still counts as there from the start."""
_MOST_CLAIMS = 8
"""The number of different transforms that are remembered for one frame."""


class Claim(NamedTuple):
    """Where a static transform puts its frame."""

    parent: str
    pose: QuaternionPose


class StaticClaims:
    """The different transforms that /tf_static has given each frame."""

    def __init__(self) -> None:
        self._first_stamps: defaultdict[str, dict[Claim, int]] = defaultdict(dict)
        self._start: int | None = None
        self._latest = 0

    def note_use(self, stamp: int) -> None:
        """Note the time of an image that is being placed."""
        if self._start is None:
            self._start = stamp
        self._latest = max(self._latest, stamp)

    def add(self, child: str, claim: Claim, stamp: int) -> None:
        """Remember a transform. One without a stamp dates from the image before it."""
        first_stamps = self._first_stamps[child]
        first_stamps.setdefault(claim, stamp or self._latest)
        if len(first_stamps) > _MOST_CLAIMS:
            del first_stamps[next(iter(first_stamps))]

    def rivals(self, child: str, claim: Claim) -> list[Claim]:
        """Return the frame's other transforms that have as good a right as this one."""
        end_of_start_up = (self._start or 0) + _START_UP
        first_stamps = self._first_stamps[child]
        dates = {each: max(stamp, end_of_start_up) for each, stamp in first_stamps.items()}
        return [other for other, date in dates.items() if other != claim and date == dates[claim]]
