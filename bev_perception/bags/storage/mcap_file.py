"""Reads an MCAP file."""

import os
import re
import struct
import zlib
from collections import Counter
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path

from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode

from bev_perception.bags.storage.chunked_file import ChunkedFile, Entry, Gap, Span
from bev_perception.bags.storage.contents import Channel, Definition, Message
from bev_perception.bags.storage.remains import decompress_start

MAGIC = b"\x89MCAP0\r\n"
_RECORD_HEAD = struct.Struct("<BQ")
"""The start of every record: its opcode, and the length of its body."""
_MESSAGE_HEAD = struct.Struct("<H4xQ8x")
"""The start of a message's body, with its channel and its recording time."""
_CHUNK_HEAD = struct.Struct("<16xQII")
"""The start of a chunk's body: its content's size and checksum, and its compression's length."""
_RECORDS_LENGTH_BYTES = 8
_FOOTER = struct.Struct("<9xQ12x8s")
"""The end of a file, with the start of its summary and the magic."""
_LONGEST_RECORD = 1 << 32
_OPCODES = frozenset(Opcode) | frozenset(range(0x80, 0x100))  # The upper half is for private use.


class McapFile(ChunkedFile):
    """An MCAP file, whose topics may have schemas of any kind."""

    _MAGIC_BYTES = len(MAGIC)
    _RECORD_START = re.compile(
        rb"""
          \x03 .{3}\0{5} .{2}  .\0{3} \w+/                              # a schema, by its name
        | \x04 .{3}\0{5} .{4}  .\0{3} /\w                               # a channel, by its topic
        | \x05 .{4}\0{4} .{22} (?: \0\x01\0 | \x28\xb5\x2f\xfd )        # a message, in CDR or zstd
        | \x06 .{4}\0{4} .{28} (?: \x04\0{3}zstd | \x03\0{3}lz4 )       # a compressed chunk
        """,
        re.DOTALL | re.VERBOSE,
    )

    def __init__(self, path: Path) -> None:
        self._definitions: dict[int, Definition] = {}
        super().__init__(path)

    def _read_index(self) -> None:
        summary = self._read_summary()
        entries = list(self._entries(summary))
        if any(isinstance(entry, Gap) for entry in entries):
            raise ValueError("the summary is damaged")
        self.channels = {entry.id: entry for entry in entries if isinstance(entry, Channel)}

        (statistics,) = map(records.Statistics.read, _bodies(summary, Opcode.STATISTICS))
        self.counts = Counter(statistics.channel_message_counts)
        self.first_ns = statistics.message_start_time
        self.last_ns = statistics.message_end_time

        for chunk in map(records.ChunkIndex.read, _bodies(summary, Opcode.CHUNK_INDEX)):
            start = chunk.chunk_start_offset
            # The message indexes that follow a chunk show damage that began in its last message.
            end = start + chunk.chunk_length + chunk.message_index_length
            channel_ids = set(chunk.message_index_offsets)
            self._spans.append(Span(start, end, chunk.message_start_time, channel_ids))

        has_channels = self.counts and self.counts.keys() <= self.channels.keys()
        if not (has_channels and self._definitions and self._spans):
            raise ValueError("the summary leaves something out, as it may")

    def _read_summary(self) -> memoryview:
        with self.path.open("rb") as file:
            footer_start = file.seek(-_FOOTER.size, os.SEEK_END)
            summary_start, magic = _FOOTER.unpack(file.read())
            if magic != MAGIC or not 0 < summary_start < footer_start:
                raise ValueError("there is no summary")
            file.seek(summary_start)
            return memoryview(file.read(footer_start - summary_start))

    def _was_closed(self, data: memoryview) -> bool:
        return data[-len(MAGIC) :] == MAGIC

    def _record_end(self, data: memoryview, start: int) -> int | None:
        body_start = start + _RECORD_HEAD.size
        if body_start > len(data):
            if data[start:] == MAGIC:
                return len(data)
            return body_start if any(data[start:]) else None
        opcode, length = _RECORD_HEAD.unpack_from(data, start)
        is_plausible = opcode in _OPCODES and 0 < length < _LONGEST_RECORD
        return body_start + length if is_plausible else None

    def _entries_of(self, record: memoryview, is_whole: bool) -> Iterator[Entry]:
        opcode = record[0]
        body = record[_RECORD_HEAD.size :]
        if opcode == Opcode.CHUNK:
            yield from self._entries_of_chunk(body, is_whole)
        elif not is_whole:
            return
        elif opcode == Opcode.MESSAGE:
            channel_id, time = _MESSAGE_HEAD.unpack_from(body)
            yield Message(time, channel_id, body[_MESSAGE_HEAD.size :])
        elif opcode == Opcode.SCHEMA:
            schema = records.Schema.read(_fields(body))
            text = schema.data.decode(errors="replace")  # Some kinds of schema are binary.
            self._definitions[schema.id] = Definition(schema.name, schema.encoding, text)
        elif opcode == Opcode.CHANNEL:
            channel = records.Channel.read(_fields(body))
            definition = self._definitions.get(channel.schema_id, Definition(""))
            yield Channel(channel.id, channel.topic, channel.message_encoding, definition)

    def _entries_of_chunk(self, body: memoryview, is_whole: bool) -> list[Entry]:
        size, checksum, name_length = _CHUNK_HEAD.unpack_from(body)
        name_end = _CHUNK_HEAD.size + name_length
        compression = str(body[_CHUNK_HEAD.size : name_end], "ascii")
        stored = body[name_end + _RECORDS_LENGTH_BYTES :]
        content = decompress_start(stored, compression, is_whole)
        entries = list(self._entries(content))
        fits_checksum = not checksum or checksum == zlib.crc32(content)  # 0 stands for none.
        if not is_whole or (len(content) == size and fits_checksum):
            return entries
        # Without compression, damage spoils only its own place, which a gap shows.
        is_located = not compression and any(isinstance(entry, Gap) for entry in entries)
        return entries if is_located else [Gap()]


def _bodies(summary: memoryview, wanted_opcode: Opcode) -> Iterator[ReadDataStream]:
    """Yield the fields of each record of one kind in an undamaged summary."""
    end = 0
    while end < len(summary):
        opcode, length = _RECORD_HEAD.unpack_from(summary, end)
        start = end + _RECORD_HEAD.size
        end = start + length
        if opcode == wanted_opcode:
            yield _fields(summary[start:end])


def _fields(body: memoryview) -> ReadDataStream:
    return ReadDataStream(BytesIO(body))
