"""Turns the messages of cameras into frames. The node and replay both feed an assembler."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, Generic, Protocol, TypeVar

from bev_perception.errors import InputError
from bev_perception.sensors.cameras.camera_feed import CameraFeed
from bev_perception.sensors.decoding.packets import as_packet
from bev_perception.sensors.decoding.video_streams import CameraOutcome, VideoStreams
from bev_perception.sensors.depth import Depth
from bev_perception.sensors.image import Image
from bev_perception.sensors.ledger import Ledger
from bev_perception.sensors.stamps import SECOND, stamp_ns
from bev_perception.sensors.sync.senders import Senders
from bev_perception.sensors.sync.synchroniser import UNMATCHED, ImageSet, Synchroniser
from bev_perception.sensors.tf.transform_tree import TransformTree
from bev_perception.sensors.topics import CameraTopics


class Timed(Protocol):
    """What every kind of frame has."""

    @property
    def stamp_ns(self) -> int: ...

    @property
    def frame_id(self) -> str: ...


AnyFrame = TypeVar("AnyFrame", bound=Timed)
_PATIENCE = SECOND
"""How long a set waits for its calibration and poses, by the stamps of later images."""
_MOST_WAITING = 256


class NotYetError(Exception):
    """What a set lacks may still come."""


class FrameAssembler(ABC, Generic[AnyFrame]):
    """An assembler takes messages in, and gives frames out once they are complete.

    No method raises an error for a bad message: the ledger counts it, with the reason.
    """

    queues = 1
    """The number of independent sequences of frames. A frame replaces only those of its queue."""

    def __init__(self, topics: Sequence[CameraTopics], max_skew: float, *, live: bool) -> None:
        """A `live` assembler goes on without an overdue image. Others wait a second for it."""
        self.topics = topics
        self.ledger = Ledger(len(topics))
        self.feeds = [CameraFeed(camera) for camera in topics]
        self.synchroniser = Synchroniser(
            len(topics), round(max_skew * SECOND), self._drop_unused, 0 if live else _PATIENCE
        )
        self.skew_ns = 0
        """The time between the first and the last exposure of the latest frame."""
        self.tree: TransformTree | None = None
        """The TF tree. An assembler without one is given no TF messages."""
        self.odom_topic = ""
        """The topic of the vehicle's Odometry messages. It is empty if TF has its motion."""
        self.on_decoded: Callable[[], None] | None = None
        """What another thread calls when a video's picture is ready, so that `frames` is asked.

        Without it, a picture waits for its camera's next packet, so timing changes no result.
        """
        self._videos: VideoStreams | None = None
        """It is made for the first packet, since its threads cannot be pickled."""
        self._senders = Senders(topics)
        self._waiting: deque[ImageSet] = deque()

    def add_transforms(self, message: Any, *, static: bool) -> None:
        assert self.tree
        for transform in message.transforms:
            try:
                self.tree.add(transform, static=static)
            except InputError as error:
                self.ledger.note("Transform ignored", error)

    def add_odometry(self, message: Any) -> None:
        """Take the pose in a nav_msgs/Odometry as a transform of TF."""
        pose = message.pose.pose
        transform = SimpleNamespace(
            header=message.header,
            child_frame_id=message.child_frame_id,
            transform=SimpleNamespace(translation=pose.position, rotation=pose.orientation),
        )
        self.add_transforms(SimpleNamespace(transforms=[transform]), static=False)

    def add_info(self, camera: int, message: Any) -> None:
        self.feeds[camera].add_info(message)

    def note_lead(self, camera: int, lead_ns: int) -> None:
        """Take the stamp of a camera's next image minus the time at which that was received."""
        self._senders.note_lead(camera, lead_ns)

    def add_image(self, camera: int, message: Any) -> None:
        """Take an image, a cloud or a packet of a video."""
        if not self._videos and as_packet(message):
            self._videos = VideoStreams([topics.image for topics in self.topics], self.on_decoded)
        self._receive(self._videos.add(camera, message) if self._videos else [(camera, message)])

    def frames(self, *, last: bool = False) -> Iterator[AnyFrame]:
        """Yield the frames that are ready, in order. With `last`, no set waits any longer."""
        if self._videos and self.on_decoded:
            self._receive(self._videos.take_ready())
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
        """Yield the frames that remain when the input has ended."""
        self._finish_videos()
        self._take_sets(last=True)
        yield from self.frames(last=True)
        self.synchroniser.clear(UNMATCHED)

    def clear(self, reason: str) -> None:
        """Drop every image and set that is waiting."""
        self._finish_videos()
        self.synchroniser.clear(f"was waiting when {reason}")
        self._drop_waiting(reason)

    def silent_topics(self) -> list[str]:
        """Return the topics on which nothing has come."""
        accounts = zip(self.topics, self.ledger.cameras, strict=True)
        images = [topics.image for topics, account in accounts if not account.received]
        infos = [feed.topics.info for feed in self.feeds if feed.topics.info and not feed.has_info]
        return images + infos

    def queue_of(self, frame: AnyFrame) -> int:
        return 0

    def preview(self) -> AnyFrame | None:
        """Return what has come of the next frame, if a head start on it is worthwhile."""
        return None

    def health(self) -> Mapping[str, object]:
        """Return values to show in the node's diagnostics."""
        return {}

    @abstractmethod
    def images_in(self, frame: AnyFrame) -> Mapping[int, Image | Depth]:
        """Return a frame's images by the index of their topic."""

    @abstractmethod
    def _assemble(self, images: ImageSet, patient: bool) -> AnyFrame:
        """Make the frame of a set.

        Raise InputError to drop the set. If `patient`, raise NotYetError to be asked again.
        """

    def _receive(self, outcomes: Iterable[CameraOutcome]) -> None:
        for camera, outcome in outcomes:
            self.ledger.cameras[camera].received += 1
            if isinstance(outcome, InputError):
                self.ledger.drop_image(camera, outcome)
            else:
                self._queue_image(camera, outcome)

    def _queue_image(self, camera: int, message: Any) -> None:
        """Put an image on its way into a set."""
        self._senders.add(camera, message)
        if fault := self._senders.fault(camera):
            # Its stamp would mislead the synchroniser about the time of all cameras.
            self.ledger.drop_image(camera, fault)
            return
        time_stepped_back = self.synchroniser.add(camera, stamp_ns(message), message)
        if time_stepped_back:
            self._drop_waiting("time stepped back")
        self._take_sets(last=False)

    def _finish_videos(self) -> None:
        if self._videos:
            self._receive(self._videos.finish())
            self._videos = None

    def _wait_once(self, camera: int, patient: bool) -> None:
        """Wait for what a camera lacks, but only once, or its fault would delay every set."""
        if patient and not self.ledger.cameras[camera].misconfigured:
            raise NotYetError

    def _drop_unused(self, camera: int, reason: str) -> None:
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
