"""The account of a rig's sets and images: each is used, waiting, or dropped for a reason."""

import threading
from collections import Counter
from copy import copy
from typing import NamedTuple

from bev_perception.errors import InputError, SetupError

_MOST_REASONS = 100


class CameraAccount:
    def __init__(self) -> None:
        self.received = self.used = self.dropped = 0
        self.missing = 0
        """The sets that it had no image for."""
        self.refused = 0
        """Of the dropped images, those that were at fault themselves."""
        self.fault: InputError | None = None
        """Why its image was refused, unless a later one has been used."""

    @property
    def misconfigured(self) -> bool:
        return isinstance(self.fault, SetupError)


class Sets(NamedTuple):
    received: int
    published: int
    dropped: int
    waiting: int


class Ledger:
    """Any thread may write to it."""

    def __init__(self, cameras: int) -> None:
        self.cameras = [CameraAccount() for _ in range(cameras)]
        self._received = self._published = self._dropped = 0
        self._problems: Counter[str] = Counter()
        self._lock = threading.RLock()

    def note(self, kind: str, reason: object) -> None:
        with self._lock:
            problem = f"{kind}: {reason}"
            known = problem in self._problems or len(self._problems) < _MOST_REASONS
            self._problems[problem if known else f"{kind}: other reasons"] += 1

    def receive_set(self) -> None:
        with self._lock:
            self._received += 1

    def publish_set(self, cameras: list[int]) -> None:
        with self._lock:
            self._published += 1
            for camera in cameras:
                self.cameras[camera].used += 1
                self.cameras[camera].fault = None

    def drop_set(self, reason: object) -> None:
        with self._lock:
            self._dropped += 1
            self.note("Set dropped", reason)

    def drop_image(self, camera: int, reason: InputError | str) -> None:
        with self._lock:
            self.cameras[camera].dropped += 1
            self.note("Image unused", reason)
            if isinstance(reason, InputError):
                self.cameras[camera].refused += 1
                # A copy, because the error's traceback holds on to the images.
                self.cameras[camera].fault = copy(reason)

    def sets(self) -> Sets:
        with self._lock:
            waiting = self._received - self._published - self._dropped
            return Sets(self._received, self._published, self._dropped, waiting)

    def snapshot(self) -> tuple[Sets, Counter[str]]:
        """The sets so far, and what has gone wrong how often."""
        with self._lock:
            return self.sets(), self._problems.copy()
