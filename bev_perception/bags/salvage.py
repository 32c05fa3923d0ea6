"""Copies what is whole of a recording that was cut short to a file that readers accept."""

import bz2
import os
import shutil
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing, suppress
from io import BytesIO
from mmap import ACCESS_READ, mmap
from pathlib import Path

import lz4.frame
import zstandard
from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode
from mcap.records import Channel, Message, Schema
from mcap.writer import CompressionType, Writer
from rosbags import rosbag1
from rosbags.typesys.msg import normalize_msgtype

_LONGEST_RECORD = 1 << 30
_ROS1_MESSAGE, _ROS1_CHUNK, _ROS1_CONNECTION = b"\x02", b"\x05", b"\x07"


def salvaged(file: Path) -> Path:
    target = file.with_stem(f"{file.stem}-salvaged")
    {".mcap": _mcap, ".db3": _sqlite, ".bag": _ros1}[file.suffix](file, target)
    return target


def _written(file: Path) -> mmap:
    """Without the zeros at its end, as which blocks read that never reached the disk."""
    with file.open("rb") as opened:
        end, block = file.stat().st_size, b""
        while end and not block:
            opened.seek(start := max(end - (1 << 20), 0))
            block = opened.read(end - start).rstrip(b"\0")
            end = start + len(block)
        return mmap(opened.fileno(), end, access=ACCESS_READ)


def _expanded(data: bytes, compression: str) -> BytesIO:
    """As much as the start of a compressed chunk gives."""
    with suppress(zstandard.ZstdError, RuntimeError, OSError):
        if compression == "zstd":
            return BytesIO(zstandard.ZstdDecompressor().decompressobj().decompress(data))
        if compression == "lz4":
            return BytesIO(lz4.frame.LZ4FrameDecompressor().decompress(data))
        return BytesIO(bz2.BZ2Decompressor().decompress(data) if compression == "bz2" else data)
    return BytesIO()


def _mcap(file: Path, target: Path) -> None:
    with _written(file) as source, target.open("wb") as output:
        source.seek(8)
        writer = Writer(output, compression=CompressionType.NONE, enable_crcs=False)
        writer.start(profile="ros2")
        schemas, channels = {0: 0}, {}
        for opcode, body in _mcap_records(source):
            stream = ReadDataStream(BytesIO(body))
            if opcode == Opcode.SCHEMA and (s := Schema.read(stream)).id not in schemas:
                schemas[s.id] = writer.register_schema(s.name, s.encoding, s.data)
            elif opcode == Opcode.CHANNEL and (c := Channel.read(stream)).id not in channels:
                schema = schemas[c.schema_id]
                channels[c.id] = writer.register_channel(c.topic, c.message_encoding, schema)
            elif opcode == Opcode.MESSAGE:
                m = Message.read(stream, len(body))
                writer.add_message(channels[m.channel_id], m.log_time, m.data, m.publish_time)
        writer.finish()


def _mcap_records(source: mmap | BytesIO) -> Iterator[tuple[int, bytes]]:
    while len(head := source.read(9)) == 9:
        opcode, length = struct.unpack("<BQ", head)
        if opcode == Opcode.DATA_END:
            return
        body = source.read(min(length, _LONGEST_RECORD))
        if opcode == Opcode.CHUNK:
            name_end = 32 + int.from_bytes(body[28:32], "little")
            yield from _mcap_records(_expanded(body[name_end + 8 :], body[32:name_end].decode()))
        elif len(body) == length:
            yield opcode, body


def _sqlite(file: Path, target: Path) -> None:
    copy = target.with_suffix(".copy")
    for suffix in ("", "-wal"):
        with suppress(FileNotFoundError):
            shutil.copyfile(f"{file.resolve()}{suffix}", f"{copy}{suffix}")
    with closing(sqlite3.connect(copy)) as source, closing(sqlite3.connect(target)) as output:
        source.execute("PRAGMA writable_schema = ON")  # Or it refuses a file that is too short.
        page = source.execute("PRAGMA page_size").fetchone()[0]
        if not Path(f"{copy}-wal").exists():  # Else the log holds the latest pages.
            with _written(file) as written:
                os.truncate(copy, len(written) // page * page)
        tables = source.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'")
        for name, definition in tables.fetchall():
            if name in ("schema", "topics", "message_definitions", "messages"):
                output.execute(definition)
                with suppress(sqlite3.DatabaseError):
                    for row in source.execute(f"SELECT * FROM {name}"):
                        output.execute(
                            f"INSERT INTO {name} VALUES ({','.join('?' * len(row))})", row
                        )
        output.execute("CREATE INDEX timestamp_idx ON messages (timestamp)")
        output.commit()
    copy.unlink()


def _ros1(file: Path, target: Path) -> None:
    with _written(file) as source, rosbag1.Writer(target) as writer:
        source.readline()
        connections, by_topic = {}, {}
        for header, data in _ros1_records(source):
            if header[b"op"] == _ROS1_CONNECTION:
                about, topic = _ros1_fields(data), header[b"topic"].decode()
                if topic not in by_topic:
                    by_topic[topic] = writer.add_connection(
                        topic,
                        normalize_msgtype(about[b"type"].decode()),
                        msgdef=about[b"message_definition"].decode(),
                        md5sum=about[b"md5sum"].decode(),
                    )
                connections[header[b"conn"]] = by_topic[topic]
            elif header[b"op"] == _ROS1_MESSAGE:
                seconds, nanoseconds = struct.unpack("<II", header[b"time"])
                writer.write(connections[header[b"conn"]], seconds * 10**9 + nanoseconds, data)


def _ros1_records(source: mmap | BytesIO) -> Iterator[tuple[dict[bytes, bytes], bytes]]:
    while (raw := _sized(source))[1] and raw[0]:
        header, (data, whole) = _ros1_fields(raw[0]), _sized(source)
        if header.get(b"op") == _ROS1_CHUNK:
            yield from _ros1_records(_expanded(data, header[b"compression"].decode()))
        elif whole and b"op" in header:
            yield header, data


def _ros1_fields(data: bytes) -> dict[bytes, bytes]:
    source, fields = BytesIO(data), {}
    while field := _sized(source)[0]:
        name, _, fields[name] = field.partition(b"=")
    return fields


def _sized(source: mmap | BytesIO) -> tuple[bytes, bool]:
    """What follows a length, and whether it is whole."""
    head = source.read(4)
    length = int.from_bytes(head, "little")
    data = source.read(min(length, _LONGEST_RECORD))
    return data, len(head) == 4 and len(data) == length
