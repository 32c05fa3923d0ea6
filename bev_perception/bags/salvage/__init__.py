"""Copies what is whole of a recording that was cut short to a file that readers accept."""

from pathlib import Path

from bev_perception.bags.salvage.mcap_file import salvage_mcap
from bev_perception.bags.salvage.ros1_file import salvage_ros1
from bev_perception.bags.salvage.sqlite_file import salvage_sqlite

_SALVAGER_OF_SUFFIX = {".mcap": salvage_mcap, ".db3": salvage_sqlite, ".bag": salvage_ros1}


def salvage(file: Path) -> Path:
    """Copy what is whole of an unpacked storage file to a new file beside it, and return that."""
    target = file.with_stem(f"{file.stem}-salvaged")
    salvager = _SALVAGER_OF_SUFFIX[file.suffix]
    salvager(file, target)
    return target
