"""One camera's images that wait for their partners, with a place kept for each that was lost.

Stamps and periods are in nanoseconds.
"""

from bisect import insort
from collections import deque
from itertools import pairwise
from statistics import median_high
from typing import Any, NamedTuple

from bev_perception.sensors.stamps import SECOND

_LONGEST_WAIT = 2 * SECOND
"""How far an entry's stamp may be from that of the camera's last image."""
_LONGEST_WAIT_PERIODS = 4
"""The same limit in periods, which holds instead for a camera so slow that it is longer."""
_LONGEST_QUEUE = 256
_PERIOD_STAMPS = 9
"""The number of recent stamps from which a camera's period is measured."""


class Stamped(NamedTuple):
    """An image with its stamp, or the place of one that was lost."""

    stamp: int
    item: Any
    """The image's message, or None in the place of an image that has not come."""

    @property
    def has_image(self) -> bool:
        return self.item is not None


class ImageQueue:
    """One camera's waiting images, and what the synchroniser knows of its timing."""

    def __init__(self) -> None:
        self.entries: list[Stamped] = []
        """The waiting images and the places of lost ones, oldest first."""
        self.used_stamp = -1
        """The stamp of the last entry that joined a set."""
        self.latest_stamp: int | None = None
        """The camera's latest stamp, or None before its first image."""
        self.period = 0
        """The median time between its recent images, or zero until it has sent two."""
        self.missed_sets = 0
        """The number of sets that have gone without this camera since its last image."""
        self.front_at_arrival = 0
        """The rig's latest stamp when this camera's last image came."""
        self.behind: list[Stamped] = []
        """Its last images, if older than `used_stamp`: they are late, or time has restarted."""
        self._recent_stamps: deque[int] = deque(maxlen=_PERIOD_STAMPS)

    @property
    def image_count(self) -> int:
        """The number of waiting images, without the places of lost ones."""
        return sum(1 for entry in self.entries if entry.has_image)

    def holds(self, stamp: int) -> bool:
        """Tell whether an image with this stamp is waiting."""
        return any(entry.stamp == stamp and entry.has_image for entry in self.entries)

    def add(self, image: Stamped, period: int) -> list[Stamped]:
        """Queue an image, and return the entries that are now too far from it to be kept.

        `period` is the expected time between images, by which lost ones are found. Zero means
        that it is unknown.
        """
        longest_wait = max(_LONGEST_WAIT, _LONGEST_WAIT_PERIODS * period)
        if period and self.latest_stamp is not None:
            self._free_place_at(image.stamp, period)
            elapsed_periods = round((image.stamp - self.latest_stamp) / period)
            lost = elapsed_periods - 1 - self.missed_sets
            places = min(lost, _LONGEST_QUEUE, longest_wait // period)
            for periods_back in range(1, places + 1):
                self._insert(Stamped(image.stamp - periods_back * period, None))
        self._insert(image)

        # An image that was overtaken leaves the latest stamp alone. One from long before it
        # does not, so that a stamp far in the future is forgotten.
        if self.latest_stamp is None or not 0 < self.latest_stamp - image.stamp < longest_wait:
            self.latest_stamp = image.stamp
        self._measure_period(image.stamp)
        self.missed_sets = 0
        return self._remove_far_entries(image.stamp, longest_wait)

    def _insert(self, entry: Stamped) -> None:
        insort(self.entries, entry, key=lambda queued: queued.stamp)

    def _free_place_at(self, stamp: int, period: int) -> None:
        """Remove any place that was kept for the image with this stamp, which has come at last."""
        self.entries = [
            entry
            for entry in self.entries
            if entry.has_image or abs(entry.stamp - stamp) > period / 2
        ]

    def _measure_period(self, new_stamp: int) -> None:
        self._recent_stamps.append(new_stamp)
        stamps = sorted(set(self._recent_stamps))
        gaps = [later - earlier for earlier, later in pairwise(stamps)]
        self.period = median_high(gaps) if gaps else 0

    def _remove_far_entries(self, stamp: int, longest_wait: int) -> list[Stamped]:
        """Remove and return the entries that are far from a stamp, or too old for a full queue."""
        near = [entry for entry in self.entries if abs(entry.stamp - stamp) <= longest_wait]
        kept = near[-_LONGEST_QUEUE:]
        oldest = kept[0].stamp
        newest = kept[-1].stamp
        far = [entry for entry in self.entries if not oldest <= entry.stamp <= newest]
        self.entries = kept
        return far
