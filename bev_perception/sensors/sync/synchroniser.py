"""Groups the images of cameras that expose at different times into sets.

Only the images' stamps tell the time, so paused, slowed or replayed topics give the same sets.
Stamps and durations are in nanoseconds. A *sweep* is one round of exposures, one by each camera.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from statistics import median_high

from bev_perception.sensors.stamps import REWIND, SECOND
from bev_perception.sensors.sync.image_queue import ImageQueue, Stamped

ImageSet = dict[int, Stamped]
"""The images of one set, by camera index. A camera that gave no image is left out."""

# The reasons why an image joins no set. Each is worded to follow the name of its topic.
UNMATCHED = "lacked a partner within max_skew"
STALE = "repeated a stamp or came too late"
RESTARTED = "was waiting when time stepped back"

_OVERDUE_PERIODS = 1.75
"""The periods of a camera by which the rig's stamps move on before its next image is overdue."""
_FIRST_IMAGE_WAIT = SECOND
"""How long a set waits for a camera whose period is not yet known."""
_SLOWEST_PERIODS = 4.5
"""A camera whose period is more than this many of the rig's is losing images, and not slow."""
_DEAD_AFTER_SETS = 2
"""The number of sets in a row that a camera misses before it counts as dead."""
_REWOUND_AFTER_IMAGES = 3
"""The number of old images in a row which show that a camera's time has stepped back."""


class Synchroniser:
    """Emits a set as soon as its last image arrives, or is overdue. No image is used twice."""

    def __init__(
        self, cameras: int, max_skew: int, on_unused: Callable[[int, str], None], patience: int = 0
    ) -> None:
        """Start with no images for this number of cameras.

        The stamps of one set may differ by `max_skew`. `on_unused` is called with the camera and
        the reason for each image that joins no set. For as long as `patience`, a set that is not
        whole waits even for images that are overdue.
        """
        self.max_skew = max_skew
        self._on_unused = on_unused
        self._patience = patience
        self._queues = [ImageQueue() for _ in range(cameras)]
        self._last_start = -1
        """The earliest stamp of the last set."""

    @property
    def front(self) -> int:
        """The latest stamp of any camera."""
        return max(queue.latest_stamp or 0 for queue in self._queues)

    @property
    def heads(self) -> ImageSet:
        """Each camera's oldest waiting entry. That of a lost image has no item."""
        return {
            camera: queue.entries[0] for camera, queue in enumerate(self._queues) if queue.entries
        }

    def add(self, camera: int, stamp: int, item: object) -> bool:
        """Take an image, and return whether time has stepped back, which drops the older images."""
        queue = self._queues[camera]
        if stamp == queue.used_stamp or queue.holds(stamp):
            self._on_unused(camera, STALE)
            return False

        image = Stamped(stamp, item)
        if stamp < queue.used_stamp:
            # It is held for now, since it may be one of the first images after a restart.
            queue.behind.append(image)
            self._drop(camera, queue.behind[:-_REWOUND_AFTER_IMAGES], STALE)
            del queue.behind[:-_REWOUND_AFTER_IMAGES]
            if not self._has_time_restarted():
                return False
            self._restart()
            return True

        self._drop(camera, queue.behind, STALE)
        queue.behind = []
        expired = queue.add(image, self._expected_period(queue))
        self._drop(camera, expired, UNMATCHED)
        queue.front_at_arrival = self.front
        return False

    def sets(self, *, last: bool = False) -> Iterator[ImageSet]:
        """Yield the sets that are ready, oldest first. With `last`, no more images will come."""
        while heads := self.heads:
            first_camera = min(heads, key=lambda camera: heads[camera].stamp)
            start = heads[first_camera].stamp
            waited = self.front - start
            for queue in self._queues:
                if not queue.entries and not self._is_overdue(queue, waited, last):
                    return

            images = {camera: head for camera, head in heads.items() if head.has_image}
            is_set = start > self._last_start and self._is_one_sweep(heads, first_camera)
            is_whole = is_set and len(images) == len(self._queues)
            if not is_whole and not last and waited < self._patience:
                return
            if not is_set:
                unmatched = self._queues[first_camera].entries.pop(0)
                self._drop(first_camera, [unmatched], UNMATCHED)
                continue

            self._last_start = start
            self._use_heads()
            if images:
                yield images

    def clear(self, reason: str) -> None:
        """Drop the waiting images for this reason, and forget all that was learnt from stamps."""
        for camera, queue in enumerate(self._queues):
            self._drop(camera, queue.entries, reason)
            self._drop(camera, queue.behind, STALE)
        self._queues = [ImageQueue() for _ in self._queues]
        self._last_start = -1

    def _use_heads(self) -> None:
        """Take each camera's oldest entry for a set, or note that it has missed the set."""
        for queue in self._queues:
            if queue.entries:
                queue.used_stamp = queue.entries.pop(0).stamp
            else:
                queue.missed_sets += 1

    def _rig_period(self) -> int:
        """Return the median of the cameras' periods, or zero until one has sent two images."""
        periods = [queue.period for queue in self._queues if queue.period]
        return median_high(periods) if periods else 0

    def _expected_period(self, queue: ImageQueue) -> int:
        """Return a camera's own period, or the rig's if lost images have inflated its own."""
        rig_period = self._rig_period()
        return queue.period if queue.period <= _SLOWEST_PERIODS * rig_period else rig_period

    def _is_overdue(self, queue: ImageQueue, waited: int, last: bool) -> bool:
        """Tell whether a set that has waited so long should go on without this camera."""
        if not queue.period:
            return last or queue.missed_sets > 0 or waited >= _FIRST_IMAGE_WAIT
        # Counted from its last arrival, so that a camera with a steady delay is waited for.
        silence = self.front - queue.front_at_arrival
        if silence < _OVERDUE_PERIODS * self._expected_period(queue):
            return False
        # After a pause of the whole rig, all but the first camera seem overdue.
        next_sweep_began = any(other.image_count > 1 for other in self._queues)
        return last or next_sweep_began or queue.missed_sets >= _DEAD_AFTER_SETS

    def _is_one_sweep(self, heads: ImageSet, first_camera: int) -> bool:
        """Tell whether the heads belong together. A sweep begins after the longest pause."""
        stamps = sorted(head.stamp for head in heads.values())
        spread = stamps[-1] - stamps[0]
        if spread > self.max_skew:
            return False
        first_entries = self._queues[first_camera].entries
        if len(first_entries) > 1 and first_entries[1].stamp <= stamps[-1]:
            return False  # The first camera's next entry is nearer to the others.

        period = self._rig_period()
        if not period:
            return True
        pause_within = max((later - earlier for earlier, later in pairwise(stamps)), default=0)
        pause_after = max(period - spread, 0)
        absent_cameras = len(self._queues) - len(heads)
        # The factor keeps evenly spread cameras from changing their order at every jitter.
        factor = 2 + absent_cameras
        return pause_within <= factor * pause_after

    def _has_time_restarted(self) -> bool:
        """Tell whether most live cameras have stepped back. One alone may just be late."""
        alive = [
            queue for queue in self._queues if queue.missed_sets < _DEAD_AFTER_SETS or queue.behind
        ]
        rewound = [queue for queue in alive if _has_rewound(queue)]
        return len(rewound) > len(alive) / 2

    def _restart(self) -> None:
        """Drop the waiting images, and begin again with those that came after the step back."""
        held = []
        for queue in self._queues:
            held.append(queue.behind)
            queue.behind = []
        self.clear(RESTARTED)
        for camera, images in enumerate(held):
            for image in images:
                self.add(camera, image.stamp, image.item)

    def _drop(self, camera: int, entries: Iterable[Stamped], reason: str) -> None:
        """Report the images among these entries as unused."""
        for entry in entries:
            if entry.has_image:
                self._on_unused(camera, reason)


def _has_rewound(queue: ImageQueue) -> bool:
    """Tell whether a camera keeps sending old images, or has sent one too old to be just late."""
    old_stamps = {entry.stamp for entry in queue.behind}
    if len(old_stamps) >= _REWOUND_AFTER_IMAGES:
        return True
    return any(stamp < queue.used_stamp - REWIND for stamp in old_stamps)
