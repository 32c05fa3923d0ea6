"""Recorded messages: a bag, or what was heard on live topics."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, Protocol

from bev_perception.messages.kinds import VIDEOS

CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
CLOUD = "sensor_msgs/msg/PointCloud2"
IMAGES = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage", *VIDEOS


class Source(Protocol):
    """A store of recorded messages. `str` gives the name by which errors and warnings call it."""

    @property
    def topics(self) -> Collection[str]:
        """The names of its topics."""

    @property
    def notes(self) -> Sequence[str]:
        """The warnings about what was wrong with the recording."""

    def close(self) -> None:
        """Release its files, if it has any."""

    def topics_of_type(self, *message_types: str) -> list[str]:
        """Return the topics of these types that hold at least one message."""

    def count(self, topic: str) -> int:
        """Return the number of messages on a topic."""

    def rate(self, topic: str) -> float:
        """Return roughly how many messages a second a topic has."""

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, Any]]:
        """Yield each message on these topics with its topic, in the order of recording."""

    def timed_messages(self, topics: Collection[str]) -> Iterator[tuple[int, str, Any]]:
        """Yield the same messages, each after the time of its recording and its topic."""
