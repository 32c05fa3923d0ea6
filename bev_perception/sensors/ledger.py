"""The account of a rig's sets and images: each is used, waiting, or dropped for a reason."""

import threading
from collections import Counter
from collections.abc import Iterable
from copy import copy
from typing import Any, NamedTuple

from bev_perception.errors import InputError, SetupError

_MOST_REASONS = 100


class NeverWorkedError(SetupError):
    """A fault that takes several images to show, and that the camera's earlier ones had too."""


class CameraAccount:
    """What has become of one camera's images."""

    def __init__(self) -> None:
        self.received = 0
        self.used = 0
        self.dropped = 0
        self.refused = 0
        """The number of dropped images that were themselves at fault."""
        self.missing = 0
        """The number of sets for which it had no image."""
        self.fault: InputError | None = None
        """Why its last image was refused, unless a later one has been used."""

    @property
    def misconfigured(self) -> bool:
        """Whether its later images will be refused too."""
        return isinstance(self.fault, SetupError)


class Sets(NamedTuple):
    """How many sets have met each fate."""

    received: int
    published: int
    dropped: int
    waiting: int


class Ledger:
    """The account of all cameras. Any thread may write to it."""

    def __init__(self, cameras: int) -> None:
        self.cameras = [CameraAccount() for _ in range(cameras)]
        self._received = 0
        self._published = 0
        self._dropped = 0
        self._problems: Counter[str] = Counter()
        self._lock = threading.RLock()

    def __getstate__(self) -> dict[str, Any]:
        """Leave the lock behind, so that a ledger can go to another process."""
        return vars(self) | {"_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    def note(self, kind: str, reason: object) -> None:
        """Count a problem. Once there are very many different ones, new ones are lumped."""
        with self._lock:
            problem = f"{kind}: {reason}"
            if problem not in self._problems and len(self._problems) >= _MOST_REASONS:
                problem = f"{kind}: other reasons"
            self._problems[problem] += 1

    def receive_set(self) -> None:
        with self._lock:
            self._received += 1

    def publish_set(self, cameras: Iterable[int]) -> None:
        """Count a set that gave a result from the images of these cameras."""
        with self._lock:
            self._published += 1
            for camera in cameras:
                self.cameras[camera].used += 1
                self.cameras[camera].fault = None

    def drop_set(self, reason: object) -> None:
        """Count a set that gave no result."""
        with self._lock:
            self._dropped += 1
            self.note("Set dropped", reason)

    def drop_image(self, camera: int, reason: InputError | str) -> None:
        """Count an unused image. An error as the reason marks the camera as at fault."""
        with self._lock:
            self.cameras[camera].dropped += 1
            self.note("Image unused", reason)
            if isinstance(reason, InputError):
                self.cameras[camera].refused += 1
                # A copy, because the error's traceback holds on to the images.
                self.cameras[camera].fault = copy(reason)
            if isinstance(reason, NeverWorkedError):
                self.cameras[camera].dropped += self.cameras[camera].used
                self.cameras[camera].used = 0

    def sets(self) -> Sets:
        with self._lock:
            waiting = self._received - self._published - self._dropped
            return Sets(self._received, self._published, self._dropped, waiting)

    def snapshot(self) -> tuple[Sets, Counter[str]]:
        """Return the sets so far, and how often each problem has occurred."""
        with self._lock:
            return self.sets(), self._problems.copy()
