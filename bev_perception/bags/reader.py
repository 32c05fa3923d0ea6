"""A rosbag's messages."""

import heapq
import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

from bev_perception.bags.deserialising import SERIALISATIONS, deserialise
from bev_perception.bags.files import storage_files, unpack
from bev_perception.bags.opening import open_storage
from bev_perception.bags.source import CAMERA_INFO
from bev_perception.bags.storage.contents import Channel, StorageFile
from bev_perception.errors import PerceptionError
from bev_perception.messages.kinds import TF
from bev_perception.scratch import scratch_folder
from bev_perception.sensors.stamps import SECOND

logger = logging.getLogger(__name__)
_RENAMED_TYPES = {"tf/msg/tfMessage": TF}
_HIGHEST_RATE_HZ = 120


class Bag:
    """An open ROS 1 or ROS 2 bag, which is a `Source`. Use it in a `with` block.

    Before `start_offset` seconds, it gives only TF and CameraInfo.
    """

    def __init__(self, path: Path, start_offset: float = 0) -> None:
        self.path = path.expanduser()
        self.notes: list[str] = []
        """The warnings about what was wrong with the recording. Reading adds any damage."""
        self.topics: dict[str, list[Channel]] = {}
        """The channels of each topic, by the topic's absolute name."""
        self._counts: Counter[str] = Counter()
        self._storages: dict[Path, StorageFile] = {}
        self._is_copy = False

        files, missing = storage_files(self.path)
        with ExitStack() as stack, self._naming_errors():
            scratch = stack.enter_context(scratch_folder("bag-"))
            opened = {file: open_storage(file, unpack(file, scratch)) for file in files}
            self._index(opened)
            filled = [storage for storage in self._storages.values() if storage.counts.total()]
            if not self._counts.total():
                raise PerceptionError(f"{self} holds no whole message")

            first_ns = min(storage.first_ns for storage in filled)
            last_ns = max(storage.last_ns for storage in filled)
            self._duration_ns = last_ns + 1 - first_ns
            self.start_ns = first_ns + round(start_offset * SECOND)
            """The recording time from which every topic is given."""
            if start_offset and self.start_ns > last_ns:
                seconds = self._duration_ns / SECOND
                raise PerceptionError(f"{self} lasts {seconds:.1f} s: lower the start offset")
            self._resources = stack.pop_all()

        for name in missing:
            self._note(f"{name} is missing from {self}: using the rest")
        for file, storage in opened.items():
            if not storage or storage.is_cut_short:
                self._note(f"{file} was cut short: using what is there")
            if storage and storage.is_damaged:
                self._note_damage(file)

    def _index(self, opened: dict[Path, StorageFile | None]) -> None:
        """Gather the topics of all files."""
        self._storages = {file: storage for file, storage in opened.items() if storage}
        channels = defaultdict(list)
        for storage in self._storages.values():
            for channel in storage.channels.values():
                topic = _absolute(channel.topic)
                channels[topic].append(channel)
                self._counts[topic] += storage.counts[channel.id]
        self.topics = dict(sorted(channels.items()))

    def __getstate__(self) -> dict[str, Any]:
        """Let a copy read the files that this bag has unpacked, for as long as this bag is open."""
        return vars(self) | {"_resources": ExitStack(), "_is_copy": True}

    def __enter__(self) -> "Bag":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()

    def __str__(self) -> str:
        return str(self.path)

    def kind(self, topic: str) -> str:
        """Return the name of a topic's message type, or "" if it has no single type of ROS."""
        message_type, *other_types = {
            channel.definition.name if channel.serialisation in SERIALISATIONS else ""
            for channel in self.topics[topic]
        }
        return "" if other_types else _RENAMED_TYPES.get(message_type, message_type)

    def count(self, topic: str) -> int:
        """Return the number of messages on a topic, in the whole bag."""
        return self._counts[topic]

    def rate(self, topic: str) -> float:
        """Return a topic's messages a second over the whole bag, but at most 120."""
        intervals = max(self.count(topic) - 1, 1)
        duration_ns = self._duration_ns
        return min(intervals * SECOND / duration_ns, _HIGHEST_RATE_HZ)

    def topics_of_type(self, *message_types: str) -> list[str]:
        """Return the topics of these types that hold at least one message."""
        matching = [topic for topic in self.topics if self.kind(topic) in message_types]
        return [topic for topic in matching if self.count(topic) > 0]

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, Any]]:
        """Yield each message on these topics with its topic, in the order of recording."""
        return ((topic, message) for _, topic, message in self.timed_messages(topics))

    def timed_messages(self, topics: Collection[str]) -> Iterator[tuple[int, str, Any]]:
        """Yield the recording time, the topic and the message of all that these topics hold.

        Damaged messages are left out, with a note. It raises if that leaves nothing of a topic.
        """
        # What was sent on these before the start still applies after it.
        lasting_topics = set(self.topics_of_type(TF, CAMERA_INFO))
        unseen_topics = {topic for topic in topics if self.count(topic)}
        with self._naming_errors():
            of_each_file = [self._read_file(file, topics) for file in self._storages]
            for time, channel, data in heapq.merge(*of_each_file, key=itemgetter(0)):
                topic = _absolute(channel.topic)
                if time < self.start_ns and topic not in lasting_topics:
                    unseen_topics.discard(topic)
                elif (message := self._deserialise(channel, data)) is not None:
                    unseen_topics.discard(topic)
                    yield time, topic, message
        if unseen_topics:
            raise PerceptionError(
                f"{self} is damaged: no message on {min(unseen_topics)} can be read. "
                "Use another copy of the recording"
            )

    def _read_file(
        self, file: Path, topics: Collection[str]
    ) -> Iterator[tuple[int, Channel, bytes | memoryview]]:
        storage = self._storages[file]
        channels = {
            channel.id: channel
            for channel in storage.channels.values()
            if _absolute(channel.topic) in topics
        }
        if not channels:
            return
        for message in storage.messages(channels, partial(self._note_damage, file)):
            yield message.time, channels[message.channel_id], message.data

    def _deserialise(self, channel: Channel, data: bytes | memoryview) -> Any:
        """Return a message, or None if its bytes do not fit its type."""
        try:
            return deserialise(channel, bytes(data))
        except PerceptionError as error:
            raise PerceptionError(f"{self}: {error}") from error
        except Exception:  # Bad bytes raise errors of many kinds.
            self._note(f"{self} has damaged messages on {channel.topic}: using the others")
            return None

    def _note_damage(self, file: Path) -> None:
        self._note(f"{file} is damaged: using the messages that are whole")

    def _note(self, note: str) -> None:
        """Keep a note and warn of it, once. Whoever reads a copy must pass its notes on."""
        if note in self.notes:
            return
        self.notes.append(note)
        if not self._is_copy:
            logger.warning(note)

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
