"""Salvages a ROS 1 bag that was cut short."""

import struct
from collections.abc import Iterator
from io import BytesIO
from mmap import mmap
from pathlib import Path

from rosbags import rosbag1
from rosbags.interfaces import Connection
from rosbags.typesys.msg import normalize_msgtype

from bev_perception.bags.salvage.remains import LONGEST_RECORD, decompress_start, map_written_part
from bev_perception.sensors.stamps import SECOND

# These are values of the field "op" in a record's header.
_MESSAGE = b"\x02"
_CHUNK = b"\x05"
_CONNECTION = b"\x07"
_LENGTH_BYTES = 4


def salvage_ros1(file: Path, target: Path) -> None:
    """Write every whole message of a bag to a new one, which has one connection for each topic."""
    with map_written_part(file) as source, rosbag1.Writer(target) as writer:
        source.readline()  # The first line gives the format's version.
        connection_of_topic = {}
        connection_of_id = {}
        for header, data in _whole_records(source):
            if header[b"op"] == _CONNECTION:
                topic = header[b"topic"].decode()
                if topic not in connection_of_topic:
                    connection_of_topic[topic] = _add_connection(writer, topic, data)
                connection_of_id[header[b"conn"]] = connection_of_topic[topic]
            elif header[b"op"] == _MESSAGE:
                seconds, nanoseconds = struct.unpack("<II", header[b"time"])
                connection = connection_of_id[header[b"conn"]]
                writer.write(connection, seconds * SECOND + nanoseconds, data)


def _add_connection(writer: rosbag1.Writer, topic: str, record_data: bytes) -> Connection:
    fields = _parse_fields(record_data)
    return writer.add_connection(
        topic,
        normalize_msgtype(fields[b"type"].decode()),
        msgdef=fields[b"message_definition"].decode(),
        md5sum=fields[b"md5sum"].decode(),
    )


def _whole_records(source: mmap | BytesIO) -> Iterator[tuple[dict[bytes, bytes], bytes]]:
    """Yield the header and the data of each whole record, also from within a chunk that is cut."""
    while True:
        raw_header, header_is_whole = _read_sized(source)
        if not raw_header or not header_is_whole:
            return
        header = _parse_fields(raw_header)
        data, data_is_whole = _read_sized(source)
        if header.get(b"op") == _CHUNK:
            content = decompress_start(data, header[b"compression"].decode())
            yield from _whole_records(BytesIO(content))
        elif data_is_whole and b"op" in header:
            yield header, data


def _parse_fields(data: bytes) -> dict[bytes, bytes]:
    """Return the fields in a run of "name=value", each of which follows its length."""
    source = BytesIO(data)
    fields: dict[bytes, bytes] = {}
    while True:
        field, _ = _read_sized(source)
        if not field:
            return fields
        name, _separator, value = field.partition(b"=")
        fields[name] = value


def _read_sized(source: mmap | BytesIO) -> tuple[bytes, bool]:
    """Read a length and then that many bytes. Return those bytes, and whether all were there."""
    head = source.read(_LENGTH_BYTES)
    length = int.from_bytes(head, "little")
    data = source.read(min(length, LONGEST_RECORD))
    is_whole = len(head) == _LENGTH_BYTES and len(data) == length
    return data, is_whole
