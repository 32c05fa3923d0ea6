"""Groups the images of cameras that expose at different times into sets."""

from bisect import insort
from collections import Counter, deque
from itertools import pairwise
from statistics import median
from typing import Any, NamedTuple

from bev_perception.sensors.stamps import SECOND

_LONGEST_WAIT = 2 * SECOND
_LONGEST_QUEUE = 128


class Stamped(NamedTuple):
    stamp: int
    item: Any


class Synchroniser:
    """Emits a set as soon as its last image arrives. No image is used twice."""

    def __init__(self, cameras: int, max_skew_ns: int) -> None:
        self._max_skew = max_skew_ns
        self._queues: list[list[Stamped]] = [[] for _ in range(cameras)]
        self._periods: deque[int] = deque(maxlen=4 * cameras)
        self._used: dict[int, int] = {}
        self.newest: dict[int, int] = {}
        self.unmatched: Counter[int] = Counter()
        """Images of each camera that joined no set."""
        self.stale: Counter[int] = Counter()
        """Those that repeated a stamp, or came after a later one was used."""

    def add(self, camera: int, stamp: int, item: object) -> list[list[Stamped]]:
        queue = self._queues[camera]
        if stamp <= self._used.get(camera, -1) or any(stamp == old.stamp for old in queue):
            self.stale[camera] += 1
            return []
        insort(queue, Stamped(stamp, item), key=lambda entry: entry.stamp)
        previous = self.newest.setdefault(camera, stamp)
        if stamp > previous:
            self._periods.append(stamp - previous)
            self.newest[camera] = stamp
        while queue[0].stamp < stamp - _LONGEST_WAIT or len(queue) > _LONGEST_QUEUE:
            self._discard(camera)

        sets = []
        while all(self._queues):
            stamps = [queue[0].stamp for queue in self._queues]
            if self._is_one_sweep(sorted(stamps)):
                sets.append([queue.pop(0) for queue in self._queues])
                self._used = dict(enumerate(stamps))
            else:
                self._discard(stamps.index(min(stamps)))
        return sets

    def clear(self) -> None:
        for camera, queue in enumerate(self._queues):
            while queue:
                self._discard(camera)
        self._periods.clear()
        self._used.clear()
        self.newest.clear()

    def _is_one_sweep(self, stamps: list[int]) -> bool:
        """Whether these belong together. A sweep of the cameras begins after the longest pause."""
        spread = stamps[-1] - stamps[0]
        if spread > self._max_skew:
            return False
        if not self._periods:
            return True
        pause_after = max(median(self._periods) - spread, 0)
        pause_within = max((later - earlier for earlier, later in pairwise(stamps)), default=0)
        # The factor keeps evenly spread cameras from changing their order at every jitter.
        return pause_within <= 2 * pause_after

    def _discard(self, camera: int) -> None:
        self._queues[camera].pop(0)
        self.unmatched[camera] += 1
