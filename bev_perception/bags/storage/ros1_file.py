"""Reads a ROS 1 bag."""

import re
import struct
from collections.abc import Iterator

from rosbags import rosbag1
from rosbags.typesys.msg import normalize_msgtype

from bev_perception.bags.storage.chunked_file import ChunkedFile, Entry, Span
from bev_perception.bags.storage.contents import ROS1, Channel, Definition, Message
from bev_perception.bags.storage.remains import decompress_start
from bev_perception.sensors.stamps import SECOND

# These are values of the field "op" in a record's header.
_MESSAGE = b"\x02"
_CHUNK = b"\x05"
_CONNECTION = b"\x07"
_LENGTH_BYTES = 4
_LONGEST_HEADER = 4096
_LANGUAGE = "ros1msg"


class Ros1File(ChunkedFile):
    """A ROS 1 bag, in which a record is a header and data, each after its length."""

    _MAGIC_BYTES = len(b"#ROSBAG V2.0\n")
    _RECORD_START = re.compile(
        rb".\0{3}.\0{3}(?:op|conn|time|topic|compression|size)=",
        re.DOTALL,  # A header's length, and the length and the name of its first field.
    )

    def _read_index(self) -> None:
        with rosbag1.Reader(self.path) as reader:
            for link in reader.connections:
                definition = Definition(link.msgtype, _LANGUAGE, link.msgdef.data)
                self.channels[link.id] = Channel(link.id, link.topic, ROS1, definition)
                self.counts[link.id] = link.msgcount
            self.first_ns = reader.start_time
            self.last_ns = reader.end_time - 1
            # The indexes that follow a chunk show damage that began in its last message.
            ends = [chunk.pos for chunk in reader.chunk_infos[1:]] + [self.path.stat().st_size]
            self._spans = [
                Span(chunk.pos, end, chunk.start_time, set(chunk.connection_counts))
                for chunk, end in zip(reader.chunk_infos, ends, strict=True)
            ]

    def _was_closed(self, data: memoryview) -> bool:
        header, _ = _sized(data, self._MAGIC_BYTES)
        index_start = _number(_parse_fields(header).get(b"index_pos", b""))
        return 0 < index_start < len(data)

    def _record_end(self, data: memoryview, start: int) -> int | None:
        header, header_end = _sized(data, start)
        if not 0 < header_end - start - _LENGTH_BYTES < _LONGEST_HEADER:
            return None
        if header_end <= len(data) and b"op" not in _parse_fields(header):
            return None
        _, end = _sized(data, header_end)
        return end

    def _entries_of(self, record: memoryview, is_whole: bool) -> Iterator[Entry]:
        raw_header, header_end = _sized(record, 0)
        header = _parse_fields(raw_header)
        data, _ = _sized(record, header_end)
        if header[b"op"] == _CHUNK and data:  # The length of an unfinished chunk is still 0.
            content = decompress_start(data, header[b"compression"].decode(), is_whole)
            yield from self._entries(content)
        elif not is_whole:
            return
        elif header[b"op"] == _MESSAGE:
            seconds, nanoseconds = struct.unpack("<II", header[b"time"])
            yield Message(seconds * SECOND + nanoseconds, _number(header[b"conn"]), data)
        elif header[b"op"] == _CONNECTION:
            fields = _parse_fields(data)
            name = normalize_msgtype(fields.get(b"type", b"").decode())
            text = fields.get(b"message_definition", b"").decode(errors="replace")
            definition = Definition(name, _LANGUAGE, text)
            yield Channel(_number(header[b"conn"]), header[b"topic"].decode(), ROS1, definition)


def _parse_fields(data: memoryview) -> dict[bytes, bytes]:
    """Return the fields in a run of "name=value", each after its length, or none if it is bad."""
    fields = {}
    end = 0
    while end < len(data):
        field, end = _sized(data, end)
        name, separator, value = bytes(field).partition(b"=")
        if not separator or end > len(data):
            return {}
        fields[name] = value
    return fields


def _sized(data: memoryview, start: int) -> tuple[memoryview, int]:
    """Return the bytes that follow a length, and their end, which may be past that of the data."""
    content_start = start + _LENGTH_BYTES
    end = content_start + _number(data[start:content_start])
    return data[content_start:end], end


def _number(data: bytes | memoryview) -> int:
    return int.from_bytes(data, "little")
