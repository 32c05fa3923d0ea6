"""Salvages an MCAP file that was cut short."""

import struct
from collections.abc import Iterator
from io import BytesIO
from mmap import mmap
from pathlib import Path

from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode
from mcap.records import Channel, Message, Schema
from mcap.writer import CompressionType, Writer

from bev_perception.bags.salvage.remains import LONGEST_RECORD, decompress_start, map_written_part

_MAGIC_BYTES = 8
_RECORD_HEAD = struct.Struct("<BQ")
"""The start of every record: its opcode, and the length of its body."""
_NO_SCHEMA = 0
# A chunk's body has 28 bytes of times, size and checksum. Then come the name of its compression,
# after a length of 4 bytes, and its records, after a length of 8 bytes.
_NAME_LENGTH_START = 28
_NAME_START = _NAME_LENGTH_START + 4
_RECORDS_LENGTH_BYTES = 8


def salvage_mcap(file: Path, target: Path) -> None:
    """Write every whole schema, channel and message of a file to a new, uncompressed one."""
    with map_written_part(file) as source, target.open("wb") as output:
        source.seek(_MAGIC_BYTES)
        writer = Writer(output, compression=CompressionType.NONE, enable_crcs=False)
        writer.start(profile="ros2")
        # The writer gives out ids of its own.
        new_schema_ids = {_NO_SCHEMA: _NO_SCHEMA}
        new_channel_ids = {}
        for opcode, body in _whole_records(source):
            fields = ReadDataStream(BytesIO(body))
            if opcode == Opcode.SCHEMA:
                schema = Schema.read(fields)
                if schema.id not in new_schema_ids:
                    new_schema_ids[schema.id] = writer.register_schema(
                        schema.name, schema.encoding, schema.data
                    )
            elif opcode == Opcode.CHANNEL:
                channel = Channel.read(fields)
                if channel.id not in new_channel_ids:
                    new_channel_ids[channel.id] = writer.register_channel(
                        channel.topic, channel.message_encoding, new_schema_ids[channel.schema_id]
                    )
            elif opcode == Opcode.MESSAGE:
                message = Message.read(fields, len(body))
                channel_id = new_channel_ids[message.channel_id]
                writer.add_message(channel_id, message.log_time, message.data, message.publish_time)
        writer.finish()


def _whole_records(source: mmap | BytesIO) -> Iterator[tuple[int, bytes]]:
    """Yield the opcode and the body of each whole record, also from within a chunk that is cut."""
    while True:
        head = source.read(_RECORD_HEAD.size)
        if len(head) < _RECORD_HEAD.size:
            return
        opcode, length = _RECORD_HEAD.unpack(head)
        if opcode == Opcode.DATA_END:
            return
        body = source.read(min(length, LONGEST_RECORD))
        if opcode == Opcode.CHUNK:
            yield from _whole_records(BytesIO(_chunk_content(body)))
        elif len(body) == length:
            yield opcode, body


def _chunk_content(body: bytes) -> bytes:
    """Return the decompressed records of a chunk, as far as they go."""
    name_length = int.from_bytes(body[_NAME_LENGTH_START:_NAME_START], "little")
    name_end = _NAME_START + name_length
    compression = body[_NAME_START:name_end].decode()
    return decompress_start(body[name_end + _RECORDS_LENGTH_BYTES :], compression)
