"""Opens a storage file in the format that it has, or refuses it."""

from pathlib import Path

from bev_perception.bags.storage import mcap_file
from bev_perception.bags.storage.contents import StorageFile
from bev_perception.bags.storage.ros1_file import Ros1File
from bev_perception.bags.storage.sqlite_file import SqliteFile
from bev_perception.errors import PerceptionError

_FORMAT_OF_MAGIC: dict[bytes, type[StorageFile]] = {
    mcap_file.MAGIC: mcap_file.McapFile,
    b"SQLite format": SqliteFile,
    b"#ROSBAG": Ros1File,
}
_ROS2_PROFILE = b"\4\0\0\0ros2"
"""The first field of an MCAP file's header, if the file is a ROS 2 bag."""
_START_BYTES = 25
"""The length of an MCAP file's magic, its header's opcode and length, and that first field."""


def open_storage(file: Path, unpacked: Path) -> StorageFile | None:
    """Index the unpacked form of a file, or return None if next to nothing reached the disk."""
    with unpacked.open("rb") as opened:
        start = opened.read(_START_BYTES)
    if not start.strip(b"\0"):
        return None
    _refuse_foreign_mcap(file, start)
    for magic, storage_format in _FORMAT_OF_MAGIC.items():
        if start.startswith(magic):
            return storage_format(unpacked) if len(start) == _START_BYTES else None
    raise PerceptionError(f"{file} cannot be read as a rosbag: it does not begin like one")


def _refuse_foreign_mcap(file: Path, start: bytes) -> None:
    is_mcap = start.startswith(mcap_file.MAGIC) and len(start) == _START_BYTES
    if is_mcap and not start.endswith(_ROS2_PROFILE):
        raise PerceptionError(
            f"{file} is an MCAP file, but not a ROS 2 bag, and `ros2 bag play` cannot play it "
            "either. If nuscenes2mcap made it, make bags with `bev-perception convert` instead"
        )
