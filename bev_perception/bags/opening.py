"""Opens a bag's storage files with rosbags, and salvages those that were cut short."""

from contextlib import suppress
from pathlib import Path

from rosbags import rosbag1, rosbag2
from rosbags.highlevel import AnyReader

from bev_perception.errors import PerceptionError
from bev_perception.messages.typestore import typestore

_MCAP_MAGIC = b"\x89MCAP0\r\n"
_STORAGE_MAGICS = _MCAP_MAGIC, b"SQLite format", b"#ROSBAG"
_ROS2_PROFILE = b"\4\0\0\0ros2"
"""The first field of an MCAP file's header, if the file is a ROS 2 bag."""
_START_BYTES = 25
"""The length of an MCAP file's magic, its header's opcode and length, and that first field."""


def open_reader(files: list[Path]) -> AnyReader:
    """Open whole, unpacked storage files as one recording."""
    # Humble's sqlite3 bags hold no message definitions.
    reader = AnyReader(files, default_typestore=typestore())
    reader.open()
    return reader


def open_or_salvage(bag: Path, unpacked_files: dict[Path, Path]) -> tuple[AnyReader, list[Path]]:
    """Open all that can be read of a bag, and also return the files that were cut short.

    `unpacked_files` gives the unpacked form of each of the bag's storage files.
    """
    # Opening may scan a whole file, so they are tried one by one only after a failure.
    if not any(_has_unmerged_log(file) for file in unpacked_files):
        with suppress(Exception):
            return open_reader(list(unpacked_files.values())), []

    readable = []
    cut_short = []
    for file, unpacked in unpacked_files.items():
        with unpacked.open("rb") as opened:
            start = opened.read(_START_BYTES)
        _refuse_foreign_mcap(file, start)
        if not _has_unmerged_log(file) and _can_be_opened(unpacked):
            readable.append(unpacked)
            continue
        cut_short.append(file)
        if salvaged := _salvage_if_begun(file, unpacked, start):
            readable.append(salvaged)
    if not readable:
        raise PerceptionError(f"{bag} holds no whole message")
    return open_reader(readable), cut_short


def _refuse_foreign_mcap(file: Path, start: bytes) -> None:
    is_mcap = start.startswith(_MCAP_MAGIC) and len(start) == _START_BYTES
    if is_mcap and not start.endswith(_ROS2_PROFILE):
        raise PerceptionError(
            f"{file} is an MCAP file, but not a ROS 2 bag, and `ros2 bag play` cannot play it "
            "either. If nuscenes2mcap made it, make bags with `bev-perception convert` instead"
        )


def _salvage_if_begun(file: Path, unpacked: Path, start: bytes) -> Path | None:
    """Return a copy of what is whole of a file, or None if next to nothing reached the disk."""
    if not start.strip(b"\0"):
        return None
    if not start.startswith(_STORAGE_MAGICS):
        raise PerceptionError(f"{file} cannot be read as a rosbag: it does not begin like one")
    if len(start) < _START_BYTES:
        return None
    from bev_perception.bags.salvage import salvage

    return salvage(unpacked)


def _has_unmerged_log(file: Path) -> bool:
    """Tell whether SQLite left messages in a write-ahead log beside the file."""
    log = Path(f"{file.resolve()}-wal")
    return log.exists() and log.stat().st_size > 0


def _can_be_opened(file: Path) -> bool:
    reader_type = rosbag1.Reader if file.suffix == ".bag" else rosbag2.Reader
    try:
        with reader_type(file):
            return True
    except Exception:
        return False
