"""Reads what remains of a file or a compressed chunk that was cut short."""

import bz2
from collections.abc import Callable
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any

import lz4.frame
import zstandard

_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "zstd": lambda: zstandard.ZstdDecompressor().decompressobj(),
    "lz4": lz4.frame.LZ4FrameDecompressor,
    "bz2": bz2.BZ2Decompressor,
}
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


def decompress_start(chunk: memoryview, compression: str, is_whole: bool) -> bytes | memoryview:
    """Return as much as the start of a chunk gives. Raise if the chunk is damaged."""
    if compression in ("", "none"):
        return chunk
    decompressor = _DECOMPRESSORS[compression]()
    content = decompressor.decompress(chunk)
    if is_whole and not decompressor.eof:
        raise ValueError("the compressed data does not end")
    return content
