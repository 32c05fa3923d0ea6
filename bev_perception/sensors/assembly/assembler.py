"""Turns the messages of cameras into frames. Live nodes and bag replay both feed this."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, Generic, Protocol, TypeVar

from bev_perception.errors import InputError
from bev_perception.sensors.cameras.camera_feed import CameraFeed
from bev_perception.sensors.ledger import Ledger
from bev_perception.sensors.stamps import SECOND, stamp_ns
from bev_perception.sensors.sync.synchroniser import UNMATCHED, ImageSet, Synchroniser
from bev_perception.sensors.tf.transform_tree import TransformTree
from bev_perception.sensors.topics import CameraTopics


class Timed(Protocol):
    @property
    def stamp_ns(self) -> int: ...


AnyFrame = TypeVar("AnyFrame", bound=Timed)
_PATIENCE = SECOND
"""How long, by the images' stamps, a set waits for its calibration and poses."""
_MOST_WAITING = 256


class NotYetError(Exception):
    """What a set lacks may still come."""


class FrameAssembler(Generic[AnyFrame]):
    """No method raises for a bad message: the ledger counts it under its explanation."""

    def __init__(self, topics: Sequence[CameraTopics], max_skew: float, *, live: bool) -> None:
        """Live streams go on without an image that is overdue. Others wait a second for it."""
        self.topics, self.ledger = topics, Ledger(len(topics))
        self.feeds = [CameraFeed(each) for each in topics]
        self.synchroniser = Synchroniser(
            len(topics), round(max_skew * SECOND), self._unused, 0 if live else _PATIENCE
        )
        self.skew_ns = 0
        """Of the last frame's exposures."""
        self.tree: TransformTree | None = None
        """Only with one is TF taken."""
        self._waiting: deque[ImageSet] = deque()

    def add_transforms(self, message: Any, *, static: bool) -> None:
        assert self.tree
        for transform in message.transforms:
            try:
                self.tree.add(transform, static=static)
            except InputError as error:
                self.ledger.note("Transform ignored", error)

    def add_info(self, camera: int, message: Any) -> None:
        self.feeds[camera].add_info(message)

    def add_image(self, camera: int, message: Any) -> None:
        self.ledger.cameras[camera].received += 1
        if self.synchroniser.add(camera, stamp_ns(message), message):
            self._drop_waiting("time stepped back")
        self._take_sets(last=False)

    def frames(self, *, last: bool = False) -> Iterator[AnyFrame]:
        """The frames that are ready, in order. With `last`, no set waits for TF or info."""
        while self._waiting:
            images = self._waiting[0]
            age = self.synchroniser.front - max(image.stamp for image in images.values())
            patient = not last and age < _PATIENCE and len(self._waiting) < _MOST_WAITING
            try:
                frame = self._assemble(images, patient)
            except NotYetError:
                return
            except InputError as error:
                self.ledger.drop_set(error)
                frame = None
            self._waiting.popleft()
            if frame:
                yield frame

    def finish(self) -> Iterator[AnyFrame]:
        """The frames that remain when the input has ended."""
        self._take_sets(last=True)
        yield from self.frames(last=True)
        self.synchroniser.clear(UNMATCHED)

    def clear(self, reason: str) -> None:
        self.synchroniser.clear(f"was waiting when {reason}")
        self._drop_waiting(reason)

    def silent_topics(self) -> list[str]:
        """The topics from which nothing has come."""
        accounts = zip(self.topics, self.ledger.cameras, strict=True)
        images = [topics.image for topics, account in accounts if not account.received]
        return images + [f.topics.info for f in self.feeds if f.topics.info and not f.has_info]

    def _assemble(self, images: ImageSet, patient: bool) -> AnyFrame:
        """Raises InputError to drop the set, or if `patient`, NotYetError to be asked again."""
        raise NotImplementedError

    def _wait_once(self, camera: int, patient: bool) -> None:
        """For what a camera lacks. Only once, or its fault would delay every set."""
        if patient and not self.ledger.cameras[camera].misconfigured:
            raise NotYetError

    def _unused(self, camera: int, reason: str) -> None:
        self.ledger.drop_image(camera, f"{self.topics[camera].image} {reason}")

    def _take_sets(self, *, last: bool) -> None:
        for images in self.synchroniser.sets(last=last):
            self.ledger.receive_set()
            self._waiting.append(images)
            for camera in range(len(self.topics)) - images.keys():
                self.ledger.cameras[camera].missing += 1
                self.ledger.note("Camera missing", f"{self.topics[camera].image} sent no image")

    def _drop_waiting(self, reason: str) -> None:
        for _ in self._waiting:
            self.ledger.drop_set(reason)
        self._waiting.clear()
