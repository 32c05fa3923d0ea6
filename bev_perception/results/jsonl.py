"""What all results have in common as JSON Lines, with one frame on each line."""

import re
from functools import partial
from typing import BinaryIO

from pydantic_core import from_json, to_json

from bev_perception.output_files import OutputKind

_LINE_START = re.compile(rb'{"stamp_ns":-?\d+,"frame_id":"')
_LONGEST_LINE = 1 << 24
_OWN_KEYS = "boxes", "poses", "instances"


def format_line(stamp_ns: int, frame_id: str, **fields: object) -> str:
    """Return one frame's line. The last of the fields is the list of what was found."""
    return to_json({"stamp_ns": stamp_ns, "frame_id": frame_id, **fields}).decode() + "\n"


def results_file(json_key: str) -> OutputKind:
    """Return the kind of file that results with this last key may replace."""
    recognises = partial(_holds_own_results, {json_key, *_OWN_KEYS})
    return OutputKind("a file of results that bev-perception wrote", recognises)


def _holds_own_results(keys: set[str], file: BinaryIO) -> bool:
    """Check every line, since ground truth and other detectors' results share the format."""
    while line := file.readline(_LONGEST_LINE):
        if not _LINE_START.match(line):
            return False
        key, items = from_json(line).popitem()
        if key not in keys or not isinstance(items, list):
            return False
        if not all(isinstance(item, dict) and "score" in item and "id" in item for item in items):
            return False
    return True
