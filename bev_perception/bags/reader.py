"""A rosbag's messages, read with rosbags."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rosbags.highlevel import AnyReader

from bev_perception.errors import PerceptionError
from bev_perception.messages.typestore import typestore
from bev_perception.sensors.stamps import SECOND


class Bag:
    """A `Source`."""

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser()
        if not self.path.exists():
            raise PerceptionError(f"{self.path} does not exist")
        with self._reading():
            # Humble's sqlite3 bags hold no message definitions.
            self._reader = AnyReader([self.path], default_typestore=typestore())
            self._reader.open()
        self.topics = self._reader.topics

    def __enter__(self) -> "Bag":
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.close()

    def __str__(self) -> str:
        return str(self.path)

    def count(self, topic: str) -> int:
        return self.topics[topic].msgcount

    def rate(self, topic: str) -> float:
        return min(max(self.count(topic) - 1, 1) * SECOND / max(self._reader.duration, 1), 120)

    def topics_of_type(self, *message_types: str) -> list[str]:
        return [
            name
            for name, topic in self.topics.items()
            if topic.msgtype in message_types and topic.msgcount
        ]

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, Any]]:
        connections = [each for each in self._reader.connections if each.topic in topics]
        with self._reading():
            for connection, _, data in self._reader.messages(connections) if connections else ():
                yield connection.topic, self._reader.deserialize(data, connection.msgtype)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Each storage and compression library has its own.
            raise PerceptionError(f"{self.path} cannot be read as a rosbag: {error}") from error
