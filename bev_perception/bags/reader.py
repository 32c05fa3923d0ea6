"""A rosbag's messages, read with rosbags."""

import logging
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from rosbags import rosbag1, rosbag2
from rosbags.highlevel import AnyReader
from rosbags.interfaces import TopicInfo

from bev_perception.bags.files import storage_files, unpacked
from bev_perception.bags.source import CAMERA_INFO
from bev_perception.errors import PerceptionError
from bev_perception.messages.kinds import TF
from bev_perception.messages.typestore import typestore
from bev_perception.sensors.stamps import SECOND

logger = logging.getLogger(__name__)
_RENAMED = {"tf/msg/tfMessage": TF}
_MCAP_MAGIC, _ZSTD_MAGIC = b"\x89MCAP0\r\n", b"\x28\xb5\x2f\xfd"


class Bag:
    """A `Source`. Before `start_offset` seconds, it gives only TF and CameraInfo."""

    def __init__(self, path: Path, start_offset: float = 0) -> None:
        self.path = path.expanduser()
        files, missing = storage_files(self.path)
        self.notes = [f"{name} is missing from {self}: using the rest" for name in missing]
        """What was wrong with the recording."""
        with ExitStack() as stack, self._reading():
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bag-")))
            self._reader = self._open({file: unpacked(file, scratch) for file in files})
            stack.callback(self._reader.close)
            if not self._reader.message_count:
                raise PerceptionError(f"{self} holds no whole message")
            self.start_ns = self._reader.start_time + round(start_offset * SECOND)
            if start_offset and self.start_ns >= self._reader.end_time:
                seconds = self._reader.duration / SECOND
                raise PerceptionError(f"{self} lasts {seconds:.1f} s: lower the start offset")
            self._resources = stack.pop_all()
        for note in self.notes:
            logger.warning(note)

    def __getstate__(self) -> dict[str, Any]:
        """A copy reads the files that this bag has unpacked, for as long as this bag is open."""
        return {"path": self.path, "start_ns": self.start_ns, "files": self._reader.paths}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.path = state["path"]
        self.start_ns = state["start_ns"]
        self.notes = []
        with self._reading():
            self._reader = _opened(state["files"])
        self._resources = ExitStack()
        self._resources.callback(self._reader.close)

    @cached_property
    def topics(self) -> dict[str, TopicInfo]:
        return {_absolute(name): topic for name, topic in self._reader.topics.items()}

    def __enter__(self) -> "Bag":
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def __str__(self) -> str:
        return str(self.path)

    def kind(self, topic: str) -> str:
        kind = self.topics[topic].msgtype or ""
        return _RENAMED.get(kind, kind)

    def count(self, topic: str) -> int:
        return self.topics[topic].msgcount

    def rate(self, topic: str) -> float:
        return min(max(self.count(topic) - 1, 1) * SECOND / max(self._reader.duration, 1), 120)

    def topics_of_type(self, *message_types: str) -> list[str]:
        return [t for t in self.topics if self.kind(t) in message_types and self.count(t)]

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, Any]]:
        return ((topic, message) for _, topic, message in self.timed_messages(topics))

    def timed_messages(self, topics: Collection[str]) -> Iterator[tuple[int, str, Any]]:
        """Each recording time, topic and message."""
        reader, lasting = self._reader, set(self.topics_of_type(TF, CAMERA_INFO))
        connections = [each for each in reader.connections if _absolute(each.topic) in topics]
        with self._reading():
            for connection, time, data in reader.messages(connections) if connections else ():
                topic = _absolute(connection.topic)
                if time >= self.start_ns or topic in lasting:
                    yield time, topic, self._message(data, connection.msgtype)

    def _message(self, data: bytes, kind: str) -> Any:
        if self._reader.is2 and data[:4] == _ZSTD_MAGIC:
            import zstandard

            data = zstandard.ZstdDecompressor().decompressobj().decompress(data)
        message = self._reader.deserialize(data, kind)
        if kind == CAMERA_INFO and not self._reader.is2:  # ROS 1 writes D, K, R and P in capitals.
            return SimpleNamespace(**{name.lower(): value for name, value in vars(message).items()})
        return message

    def _open(self, files: dict[Path, Path]) -> AnyReader:
        """Takes each file with its unpacked form."""
        # Opening may scan a whole file, so they are tried one by one only after a failure.
        if not any(map(_has_unmerged_log, files)):
            with suppress(Exception):
                return _opened(list(files.values()))
        readable = [each for pair in files.items() for each in self._readable(*pair)]
        if not readable:
            raise PerceptionError(f"{self} holds no whole message")
        return _opened(readable)

    def _readable(self, file: Path, plain: Path) -> Iterator[Path]:
        """The unpacked file, or what is whole of it, if anything."""
        with plain.open("rb") as opened:
            start = opened.read(25)
        if start.startswith(_MCAP_MAGIC) and len(start) == 25 and start[17:] != b"\4\0\0\0ros2":
            raise PerceptionError(
                f"{file} is an MCAP file, but not a ROS 2 bag, and `ros2 bag play` cannot play it "
                "either. If nuscenes2mcap made it, make bags with `bev-perception convert` instead"
            )
        if not _has_unmerged_log(file) and _opens(plain):
            yield plain
            return
        if start.strip(b"\0") and not start.startswith((_MCAP_MAGIC, b"SQLite format", b"#ROSBAG")):
            raise PerceptionError(f"{file} cannot be read as a rosbag: it does not begin like one")
        from bev_perception.bags.salvage import salvaged

        self.notes.append(f"{file} was cut short: using what is there")
        if len(start) == 25 and start.strip(b"\0"):
            yield salvaged(plain)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except PerceptionError:
            raise
        except Exception as error:  # Each storage and compression library has its own.
            raise PerceptionError(f"{self.path} cannot be read as a rosbag: {error}") from error


def _opened(files: list[Path]) -> AnyReader:
    # Humble's sqlite3 bags hold no message definitions.
    reader = AnyReader(files, default_typestore=typestore())
    reader.open()
    return reader


def _has_unmerged_log(file: Path) -> bool:
    log = Path(f"{file.resolve()}-wal")
    return log.exists() and log.stat().st_size > 0


def _opens(file: Path) -> bool:
    try:
        with (rosbag1.Reader if file.suffix == ".bag" else rosbag2.Reader)(file):
            return True
    except Exception:
        return False


def _absolute(topic: str) -> str:
    return topic if topic.startswith("/") else f"/{topic}"
