"""Groups the images of cameras that expose at different times into sets.

Only the images' stamps tell the time, so a paused, slowed or replayed stream gives the same sets.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from statistics import median_high

from bev_perception.sensors.stamps import REWIND, SECOND
from bev_perception.sensors.sync.image_queue import ImageQueue, Stamped

ImageSet = dict[int, Stamped]
"""By camera. A camera that gave no image is left out."""
UNMATCHED = "lacked a partner within max_skew"
STALE = "repeated a stamp or came too late"
RESTARTED = "was waiting when time stepped back"

_OVERDUE_PERIODS = 1.75
_FIRST_IMAGE_WAIT = SECOND
_SLOWEST = 4.5
"""A camera whose period is more than this many of the rig's is losing images, and not slow."""


class Synchroniser:
    """Emits a set as soon as its last image arrives, or is overdue. No image is used twice."""

    def __init__(
        self, cameras: int, max_skew: int, on_unused: Callable[[int, str], None], patience: int = 0
    ) -> None:
        """For `patience`, a set that is not whole waits even for images that are overdue."""
        self.max_skew, self._patience, self._on_unused = max_skew, patience, on_unused
        self._queues = [ImageQueue() for _ in range(cameras)]
        self._last_start = -1

    @property
    def front(self) -> int:
        """The latest stamp of any camera."""
        return max(queue.latest or 0 for queue in self._queues)

    @property
    def heads(self) -> ImageSet:
        """Each camera's oldest waiting entry. That of a lost image has no item."""
        return {camera: q.entries[0] for camera, q in enumerate(self._queues) if q.entries}

    def add(self, camera: int, stamp: int, item: object) -> bool:
        """Returns whether time has stepped back, in which case older images are gone."""
        queue = self._queues[camera]
        if stamp == queue.used or queue.holds(stamp):
            self._on_unused(camera, STALE)
        elif stamp < queue.used:
            queue.behind.append(Stamped(stamp, item))
            self._drop(camera, queue.behind[:-3], STALE)
            del queue.behind[:-3]
            return self._restart_if_rewound()
        else:
            self._drop(camera, queue.behind, STALE)
            queue.behind = []
            self._drop(camera, queue.add(Stamped(stamp, item), self._period(queue)), UNMATCHED)
            queue.front_at_arrival = self.front
        return False

    def sets(self, *, last: bool = False) -> Iterator[ImageSet]:
        """Those that are ready. With `last`, no more images will come."""
        while heads := self.heads:
            earliest = min(heads, key=lambda camera: heads[camera].stamp)
            start = heads[earliest].stamp
            waited = self.front - start
            if not all(q.entries or self._is_overdue(q, waited, last) for q in self._queues):
                return
            images = {camera: head for camera, head in heads.items() if head.item is not None}
            fits = start > self._last_start and self._is_one_sweep(heads, earliest)
            if not (fits and len(images) == len(self._queues)):
                if not last and waited < self._patience:
                    return
                if not fits:
                    self._drop(earliest, [self._queues[earliest].entries.pop(0)], UNMATCHED)
                    continue
            self._last_start = start
            for camera, queue in enumerate(self._queues):
                if camera in heads:
                    queue.used = queue.entries.pop(0).stamp
                else:
                    queue.missed += 1
            if images:
                yield images

    def clear(self, reason: str) -> None:
        for camera, queue in enumerate(self._queues):
            self._drop(camera, queue.entries, reason)
            self._drop(camera, queue.behind, STALE)
        self._queues, self._last_start = [ImageQueue() for _ in self._queues], -1

    def _rig_period(self) -> int:
        """Zero until a camera has sent two images."""
        return median_high([queue.period for queue in self._queues if queue.period] or [0])

    def _period(self, queue: ImageQueue) -> int:
        usual = self._rig_period()
        return queue.period if queue.period <= _SLOWEST * usual else usual

    def _is_overdue(self, queue: ImageQueue, waited: int, last: bool) -> bool:
        if not queue.period:
            return last or queue.missed > 0 or waited >= _FIRST_IMAGE_WAIT
        # Counted from its last arrival, so that a camera with a steady delay is waited for.
        if self.front - queue.front_at_arrival < _OVERDUE_PERIODS * self._period(queue):
            return False
        # After a pause of the whole rig, all but the first camera seem overdue.
        next_sweep_began = any(
            sum(entry.item is not None for entry in other.entries) > 1 for other in self._queues
        )
        return last or next_sweep_began or queue.missed > 1

    def _is_one_sweep(self, heads: ImageSet, earliest: int) -> bool:
        """Whether these belong together. A sweep of the cameras begins after the longest pause."""
        stamps = sorted(head.stamp for head in heads.values())
        spread, period = stamps[-1] - stamps[0], self._rig_period()
        has_nearer = any(e.stamp <= stamps[-1] for e in self._queues[earliest].entries[1:2])
        if spread > self.max_skew or has_nearer:
            return False
        pause_within = max((later - earlier for earlier, later in pairwise(stamps)), default=0)
        # The factor keeps evenly spread cameras from changing their order at every jitter.
        factor = 2 + len(self._queues) - len(heads)
        return not period or pause_within <= factor * max(period - spread, 0)

    def _restart_if_rewound(self) -> bool:
        """One camera may send an old image. When most do, or keep doing so, time has restarted."""
        alive = [queue for queue in self._queues if queue.missed < 2 or queue.behind]
        rewound = [
            queue
            for queue in alive
            if len({entry.stamp for entry in queue.behind}) > 2
            or any(entry.stamp < queue.used - REWIND for entry in queue.behind)
        ]
        if 2 * len(rewound) <= len(alive):
            return False
        held = [(c, entry) for c, queue in enumerate(self._queues) for entry in queue.behind]
        for queue in self._queues:
            queue.behind = []
        self.clear(RESTARTED)
        for camera, entry in held:
            self.add(camera, *entry)
        return True

    def _drop(self, camera: int, entries: Iterable[Stamped], reason: str) -> None:
        for entry in entries:
            if entry.item is not None:
                self._on_unused(camera, reason)
