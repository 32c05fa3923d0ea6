"""Recorded messages: a bag, or what was heard on live topics."""

from collections.abc import Collection, Iterator
from typing import Any, Protocol

from bev_perception.messages.kinds import TF

CAMERA_INFO, CLOUD = "sensor_msgs/msg/CameraInfo", "sensor_msgs/msg/PointCloud2"
IMAGES = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"


class Source(Protocol):
    """`str` gives its name, for messages."""

    @property
    def topics(self) -> Collection[str]: ...

    def topics_of_type(self, *message_types: str) -> list[str]:
        """Those that hold at least one message."""

    def count(self, topic: str) -> int: ...

    def rate(self, topic: str) -> float:
        """Messages a second, roughly."""

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, Any]]:
        """Each topic and message, in the order of recording."""


def transform_topics(source: Source) -> dict[str, bool]:
    """/tf and /tf_static in any namespace, and whether each is static."""
    topics = (t for t in source.topics_of_type(TF) if t.endswith(("/tf", "/tf_static")))
    return {topic: topic.endswith("/tf_static") for topic in topics}
