"""The parameter file that doctor writes. Its first line shows whether the user has changed it."""

from collections.abc import Mapping
from typing import Any, BinaryIO
from zlib import crc32

import yaml

from bev_perception.output_files import OutputKind

_LARGEST_FILE = 1 << 20


def parameter_text(parameters: Mapping[str, Any]) -> str:
    """Return the text of a file that gives these parameters to any node."""
    body = yaml.safe_dump({"/**": {"ros__parameters": parameters}}, allow_unicode=True)
    return _heading(body.encode()) + body


def _heading(body: bytes) -> str:
    """Return the file's first line, which holds a checksum of the rest."""
    checksum = f"{crc32(body):08x}"
    return f"# bev-perception doctor replaces this file only until you edit it ({checksum}).\n"


def _is_unchanged(file: BinaryIO) -> bool:
    heading = file.readline(_LARGEST_FILE)
    body = file.read(_LARGEST_FILE)
    return heading.decode() == _heading(body)


PARAMETERS = OutputKind(
    "marked as unedited since `doctor` wrote it, so it may hold tuned values", _is_unchanged
)
"""The kind of output that `doctor` may replace: a parameter file of its own, still unedited."""
