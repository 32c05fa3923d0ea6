"""Finds the storage files of a bag, in whatever state the recorder left them."""

import re
import shutil
from contextlib import suppress
from pathlib import Path

import yaml

from bev_perception.errors import PerceptionError

_STORAGE_NAME = re.compile(r"(?P<stem>.*?)(_\d+)?\.(?P<format>mcap|db3|bag)(\.zstd|\.active)?")
"""The name of a storage file, which may be a numbered part, compressed, or still being written."""


def storage_files(path: Path) -> tuple[list[Path], list[str]]:
    """Return a bag's storage files, and the names of missing files that its metadata lists.

    The path is the bag's folder, or a single storage file.
    """
    if not path.exists():
        raise PerceptionError(f"{path} does not exist")
    if path.is_dir():
        return _files_of_folder(path)
    if not _STORAGE_NAME.fullmatch(path.name):
        raise PerceptionError(f"{path} is no rosbag: give its folder, or an .mcap, .db3 or .bag")
    return [path], []


def unpack(file: Path, scratch: Path) -> Path:
    """Link or decompress a storage file into the scratch folder, and return its path there.

    Its new name tells its format, and is safe in a URI.
    """
    plain_name = file.name.removesuffix(".zstd").removesuffix(".active")
    unused_number = len(list(scratch.iterdir()))
    target = scratch / f"{unused_number}{Path(plain_name).suffix}"
    if file.suffix != ".zstd":
        target.symlink_to(file.resolve())
        return target
    import zstandard

    # What comes before any damage is salvaged.
    with suppress(zstandard.ZstdError), zstandard.open(file) as source, target.open("wb") as output:
        shutil.copyfileobj(source, output)
    return target


def _files_of_folder(folder: Path) -> tuple[list[Path], list[str]]:
    present = _present_files(folder)
    listed = _listed_names(folder / "metadata.yaml")
    recordings = {_recording_of(name) for name in listed or present}
    if not listed and len(recordings) > 1:
        raise PerceptionError(f"{folder} holds {len(recordings)} recordings: give each by itself")

    # Metadata is written last, so it may not know the last files of a split recording.
    files = sorted(file for name, file in present.items() if _recording_of(name) in recordings)
    if not files:
        raise PerceptionError(f"{folder} cannot be read as a rosbag: it has no .mcap or .db3 file")
    missing = [name for name in listed if name not in present]
    return files, missing


def _present_files(folder: Path) -> dict[str, Path]:
    """Return the storage files in a folder, by their names without ".zstd"."""
    names = [file.name for file in folder.iterdir() if _STORAGE_NAME.fullmatch(file.name)]
    # A file beside its own .zstd was being compressed, and is the whole one. In this order it wins.
    names.sort(reverse=True)
    return {name.removesuffix(".zstd"): folder / name for name in names}


def _listed_names(metadata: Path) -> list[str]:
    """Return the names, without ".zstd", of the storage files that the metadata lists."""
    try:
        information = yaml.safe_load(metadata.read_bytes())["rosbag2_bagfile_information"]
        paths = information["relative_file_paths"]
        return [Path(path).name.removesuffix(".zstd") for path in paths]
    except (OSError, yaml.YAMLError, KeyError, TypeError):  # The recorder did not get to write it.
        return []


def _recording_of(name: str) -> str:
    """Return the name that all parts of a recording share, as drive.mcap for drive_3.mcap.zstd."""
    return _STORAGE_NAME.sub(r"\g<stem>.\g<format>", name)
