"""A rosbag's messages, read with rosbags."""

import logging
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from rosbags.interfaces import TopicInfo

from bev_perception.bags.files import storage_files, unpack
from bev_perception.bags.opening import open_or_salvage, open_reader
from bev_perception.bags.source import CAMERA_INFO
from bev_perception.errors import PerceptionError
from bev_perception.messages.kinds import TF
from bev_perception.sensors.stamps import SECOND

logger = logging.getLogger(__name__)
_RENAMED_TYPES = {"tf/msg/tfMessage": TF}
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_HIGHEST_RATE_HZ = 120


class Bag:
    """An open ROS 1 or ROS 2 bag, which is a `Source`. Use it in a `with` block.

    Before `start_offset` seconds, it gives only TF and CameraInfo.
    """

    def __init__(self, path: Path, start_offset: float = 0) -> None:
        self.path = path.expanduser()
        files, missing = storage_files(self.path)
        self.notes = [f"{name} is missing from {self}: using the rest" for name in missing]
        """The warnings about what was wrong with the recording."""

        with ExitStack() as stack, self._naming_errors():
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bag-")))
            unpacked_files = {file: unpack(file, scratch) for file in files}
            self._reader, cut_short = open_or_salvage(self.path, unpacked_files)
            stack.callback(self._reader.close)
            self.notes += [f"{file} was cut short: using what is there" for file in cut_short]
            if not self._reader.message_count:
                raise PerceptionError(f"{self} holds no whole message")

            self.start_ns = self._reader.start_time + round(start_offset * SECOND)
            """The recording time from which every topic is given."""
            if start_offset and self.start_ns >= self._reader.end_time:
                seconds = self._reader.duration / SECOND
                raise PerceptionError(f"{self} lasts {seconds:.1f} s: lower the start offset")
            self._resources = stack.pop_all()

        for note in self.notes:
            logger.warning(note)

    def __getstate__(self) -> dict[str, Any]:
        """Let a copy read the files that this bag has unpacked, for as long as this bag is open."""
        return {"path": self.path, "start_ns": self.start_ns, "files": self._reader.paths}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.path = state["path"]
        self.start_ns = state["start_ns"]
        self.notes = []
        with self._naming_errors():
            self._reader = open_reader(state["files"])
        self._resources = ExitStack()
        self._resources.callback(self._reader.close)

    def __enter__(self) -> "Bag":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()

    def __str__(self) -> str:
        return str(self.path)

    @cached_property
    def topics(self) -> dict[str, TopicInfo]:
        """What the bag records of each topic, by the topic's absolute name."""
        return {_absolute(name): topic for name, topic in self._reader.topics.items()}

    def kind(self, topic: str) -> str:
        """Return the name of a topic's message type, or "" if it has no single type."""
        message_type = self.topics[topic].msgtype or ""
        return _RENAMED_TYPES.get(message_type, message_type)

    def count(self, topic: str) -> int:
        """Return the number of messages on a topic, in the whole bag."""
        return self.topics[topic].msgcount

    def rate(self, topic: str) -> float:
        """Return a topic's messages a second over the whole bag, but at most 120."""
        intervals = max(self.count(topic) - 1, 1)
        duration_ns = max(self._reader.duration, 1)
        return min(intervals * SECOND / duration_ns, _HIGHEST_RATE_HZ)

    def topics_of_type(self, *message_types: str) -> list[str]:
        """Return the topics of these types that hold at least one message."""
        matching = [topic for topic in self.topics if self.kind(topic) in message_types]
        return [topic for topic in matching if self.count(topic) > 0]

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, Any]]:
        """Yield each message on these topics with its topic, in the order of recording."""
        return ((topic, message) for _, topic, message in self.timed_messages(topics))

    def timed_messages(self, topics: Collection[str]) -> Iterator[tuple[int, str, Any]]:
        """Yield the recording time, the topic and the message of all that these topics hold."""
        # What was sent on these before the start still applies after it.
        lasting_topics = set(self.topics_of_type(TF, CAMERA_INFO))
        connections = [
            connection
            for connection in self._reader.connections
            if _absolute(connection.topic) in topics
        ]
        if not connections:  # Given none, rosbags would read them all.
            return
        with self._naming_errors():
            for connection, time, data in self._reader.messages(connections):
                topic = _absolute(connection.topic)
                if time >= self.start_ns or topic in lasting_topics:
                    yield time, topic, self._deserialise(data, connection.msgtype)

    def _deserialise(self, data: bytes, message_type: str) -> Any:
        is_ros2 = self._reader.is2
        if is_ros2 and data[:4] == _ZSTD_MAGIC:  # The recorder compressed each message by itself.
            import zstandard

            data = zstandard.ZstdDecompressor().decompressobj().decompress(data)
        message = self._reader.deserialize(data, message_type)
        if message_type == CAMERA_INFO and not is_ros2:  # ROS 1 writes D, K, R and P in capitals.
            fields = {name.lower(): value for name, value in vars(message).items()}
            return SimpleNamespace(**fields)
        return message

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        """Turn any error of a library into one that names this bag."""
        try:
            yield
        except PerceptionError:
            raise
        except Exception as error:  # Each storage and compression library has its own.
            raise PerceptionError(f"{self.path} cannot be read as a rosbag: {error}") from error


def _absolute(topic: str) -> str:
    return topic if topic.startswith("/") else f"/{topic}"
