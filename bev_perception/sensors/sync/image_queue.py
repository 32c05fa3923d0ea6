"""One camera's images that wait for their partners, with a place kept for each that was lost."""

from bisect import insort
from collections import deque
from itertools import pairwise
from statistics import median_high
from typing import Any, NamedTuple

from bev_perception.sensors.stamps import SECOND

_LONGEST_WAIT = 2 * SECOND
_LONGEST_QUEUE = 256


class Stamped(NamedTuple):
    stamp: int
    item: Any
    """None in the place of an image that has not come."""


class ImageQueue:
    def __init__(self) -> None:
        self.entries: list[Stamped] = []
        self.used = -1
        """The stamp of the last entry that joined a set."""
        self.latest: int | None = None
        self.period = 0
        self.missed = 0
        """The sets that have gone without it since its last image."""
        self.front_at_arrival = 0
        """The rig's latest stamp when its last image came."""
        self.behind: list[Stamped] = []
        """Its last images, if they are older than `used`: they are late, or time has restarted."""
        self._stamps: deque[int] = deque(maxlen=9)

    def holds(self, stamp: int) -> bool:
        return any(entry.stamp == stamp and entry.item is not None for entry in self.entries)

    def add(self, entry: Stamped, period: int) -> list[Stamped]:
        """Returns the entries that are now too far from the newest to be kept."""
        stamp, longest = entry.stamp, max(_LONGEST_WAIT, 4 * period)
        if period and self.latest is not None:
            self.entries = [
                e for e in self.entries if e.item is not None or abs(e.stamp - stamp) > period / 2
            ]
            lost = min(round((stamp - self.latest) / period) - 1 - self.missed, _LONGEST_QUEUE)
            for before in range(1, min(lost, longest // period) + 1):
                self._insert(Stamped(stamp - before * period, None))
        self._insert(entry)
        if self.latest is None or not 0 < self.latest - stamp < longest:
            self.latest = stamp
        self._stamps.append(stamp)
        gaps = [later - earlier for earlier, later in pairwise(sorted(set(self._stamps)))]
        self.period, self.missed = median_high(gaps or [0]), 0

        near = [e for e in self.entries if abs(e.stamp - stamp) <= longest][-_LONGEST_QUEUE:]
        far = [e for e in self.entries if not near[0].stamp <= e.stamp <= near[-1].stamp]
        self.entries = near
        return far

    def _insert(self, entry: Stamped) -> None:
        insort(self.entries, entry, key=lambda each: each.stamp)
