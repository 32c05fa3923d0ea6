"""What MCAP and ROS 1 files share: a run of records, some of which are chunks of further ones."""

import heapq
import re
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import BinaryIO

from bev_perception.bags.storage.contents import Channel, Message, StorageFile
from bev_perception.bags.storage.remains import map_written_part

_SPAN_BYTES = 1 << 20
"""The size at which a scan ends a span, which is about that of a chunk."""


class Gap:
    """A place where records are lost."""


Entry = Message | Channel | Gap


@dataclass
class Span:
    """A run of records that is read at once."""

    start: int
    end: int
    first_ns: int
    """The time of its earliest message."""
    channel_ids: set[int] = field(default_factory=set)
    """The channels of its messages. It is empty if they are unknown."""


class ChunkedFile(StorageFile):
    """A file that is read by its own index, or by that of a scan if its own is lost."""

    _MAGIC_BYTES: int
    _RECORD_START: re.Pattern[bytes]
    """The look of a record that reading can resume at, after damage."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._spans: list[Span] = []
        try:
            self._read_index()
        except Exception:  # A lost or damaged index fails in any way, and the scan tells which.
            self._scan()

    @abstractmethod
    def _read_index(self) -> None:
        """Take the channels, counts, times and spans from the file's own index, or raise."""

    @abstractmethod
    def _was_closed(self, data: memoryview) -> bool:
        """Tell whether the whole file's data shows that the recorder finished it."""

    @abstractmethod
    def _record_end(self, data: memoryview, start: int) -> int | None:
        """Return where a record ends, which may be past the data, or None if none starts here."""

    @abstractmethod
    def _entries_of(self, record: memoryview, is_whole: bool) -> Iterator[Entry]:
        """Yield what a record holds, or raise if it is damaged. A cut chunk may hold something."""

    def messages(
        self, channel_ids: Collection[int], on_damage: Callable[[], None]
    ) -> Iterator[Message]:
        def of_span(span: Span) -> Iterator[Message]:
            # The merge takes this stand-in first, so that a span is read only when it is due.
            yield Message(span.first_ns, -1, b"")
            wanted = []
            for entry in self._read_span(file, span):
                if isinstance(entry, Message) and entry.channel_id in channel_ids:
                    wanted.append(entry)
                elif isinstance(entry, Gap) and not self.is_cut_short:  # Else the scan judged it.
                    on_damage()
            yield from sorted(wanted, key=attrgetter("time"))

        spans = [
            span
            for span in self._spans
            if not span.channel_ids or not span.channel_ids.isdisjoint(channel_ids)
        ]
        with self.path.open("rb") as file:
            for message in heapq.merge(*map(of_span, spans), key=attrgetter("time")):
                if message.channel_id in channel_ids:
                    yield message

    def _read_span(self, file: BinaryIO, span: Span) -> Iterator[Entry]:
        try:
            file.seek(span.start)
            data = file.read(span.end - span.start)
        except OSError:  # The disk cannot read a block.
            yield Gap()
        else:
            yield from self._entries(data)

    def _entries(self, data: bytes | memoryview) -> Iterator[Entry]:
        """Yield what a run of records holds."""
        return (entry for _, _, entry in self._placed_entries(memoryview(data)))

    def _placed_entries(self, data: memoryview, start: int = 0) -> Iterator[tuple[int, int, Entry]]:
        """Yield each entry after the start and the end of the outermost record that holds it."""
        end = self._record_end(data, start)
        while start < len(data):
            next_end = end if end is None or end >= len(data) else self._record_end(data, end)
            # If no record follows this one, the damage most likely began inside it.
            if end is None or next_end is None:
                yield start, start, Gap()
                found = self._RECORD_START.search(data, start + 1)
                if not found:
                    return
                start = found.start()
                end = self._record_end(data, start)
                continue
            is_whole = end <= len(data)
            try:
                for entry in self._entries_of(data[start:end], is_whole):
                    yield start, min(end, len(data)), entry
            except Exception:  # Each parser and decompressor has errors of its own.
                is_whole = False
            if not is_whole:
                yield start, start, Gap()
            start, end = end, next_end

    def _scan(self) -> None:
        """Make the index by reading every record."""
        data = memoryview(map_written_part(self.path))
        self.is_cut_short = not self._was_closed(data)
        self._spans = []
        self.counts.clear()
        self.last_ns = 0
        has_gap = False
        for start, end, entry in self._placed_entries(data, self._MAGIC_BYTES):
            if isinstance(entry, Gap):
                has_gap = True
            elif isinstance(entry, Channel):
                # The end of a file repeats the channels, with any definition that was lost.
                if entry.definition.name or entry.id not in self.channels:
                    self.channels[entry.id] = entry
            else:
                self.is_damaged = has_gap  # Nothing follows a cut.
                self._index_message(entry, start, end)
        self.is_damaged |= has_gap and not self.is_cut_short
        self.first_ns = min((span.first_ns for span in self._spans), default=0)

    def _index_message(self, message: Message, start: int, end: int) -> None:
        """Count a message, and add the record that holds it to the last span or to a new one."""
        if not self._spans or start >= self._spans[-1].start + _SPAN_BYTES:
            self._spans.append(Span(start, end, message.time))
        span = self._spans[-1]
        span.end = end
        span.first_ns = min(span.first_ns, message.time)
        span.channel_ids.add(message.channel_id)
        self.counts[message.channel_id] += 1
        self.last_ns = max(self.last_ns, message.time)
