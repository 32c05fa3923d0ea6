"""Reads what remains of a file or a compressed chunk that was cut short."""

import bz2
from mmap import ACCESS_READ, mmap
from pathlib import Path

import lz4.frame
import zstandard

LONGEST_RECORD = 1 << 30
"""The most bytes that are read for one record, whose stored length may be damaged."""
_BLOCK_BYTES = 1 << 20


def map_written_part(file: Path) -> mmap:
    """Map a file without its trailing zeros, which are blocks that never reached the disk."""
    with file.open("rb") as opened:
        end = file.stat().st_size
        while end > 0:
            start = max(end - _BLOCK_BYTES, 0)
            opened.seek(start)
            written = opened.read(end - start).rstrip(b"\0")
            end = start + len(written)
            if written:
                break
        return mmap(opened.fileno(), end, access=ACCESS_READ)


def decompress_start(chunk: bytes, compression: str) -> bytes:
    """Return as much as the start of a chunk gives, or nothing if the chunk is damaged."""
    try:
        match compression:
            case "zstd":
                return zstandard.ZstdDecompressor().decompressobj().decompress(chunk)
            case "lz4":
                return lz4.frame.LZ4FrameDecompressor().decompress(chunk)
            case "bz2":
                return bz2.BZ2Decompressor().decompress(chunk)
            case _:
                return chunk
    except (zstandard.ZstdError, RuntimeError, OSError):
        return b""
