"""Finds the storage files of a bag, in whatever state the recorder left them."""

import re
import shutil
from contextlib import suppress
from pathlib import Path

import yaml

from bev_perception.errors import PerceptionError

_STORAGE = re.compile(r"(.*?)(_\d+)?\.(mcap|db3|bag)(\.zstd|\.active)?")


def storage_files(path: Path) -> tuple[list[Path], list[str]]:
    """The files, and the names of those that the metadata lists in vain."""
    if not path.exists():
        raise PerceptionError(f"{path} does not exist")
    if not path.is_dir():
        if not _STORAGE.fullmatch(path.name):
            raise PerceptionError(
                f"{path} is no rosbag: give its folder, or an .mcap, .db3 or .bag"
            )
        return [path], []

    # A file beside its own .zstd was being compressed, and is the whole one.
    names = sorted((f.name for f in path.iterdir() if _STORAGE.fullmatch(f.name)), reverse=True)
    present = {name.removesuffix(".zstd"): path / name for name in names}
    listed = _listed(path / "metadata.yaml")
    recordings = {_recording(name) for name in listed or present}
    if not listed and len(recordings) > 1:
        raise PerceptionError(f"{path} holds {len(recordings)} recordings: give each by itself")
    # Metadata is written last, so it may not know the last files of a split recording.
    files = sorted(file for name, file in present.items() if _recording(name) in recordings)
    if not files:
        raise PerceptionError(f"{path} cannot be read as a rosbag: it has no .mcap or .db3 file")
    return files, [name for name in listed if name not in present]


def unpacked(file: Path, scratch: Path) -> Path:
    """In the scratch folder, under a name that tells its format and that is safe in a URI."""
    plain = Path(file.name.removesuffix(".zstd").removesuffix(".active"))
    target = scratch / f"{len(list(scratch.iterdir()))}{plain.suffix}"
    if file.suffix != ".zstd":
        target.symlink_to(file.resolve())
        return target
    import zstandard

    # What comes before any damage is salvaged.
    with suppress(zstandard.ZstdError), zstandard.open(file) as source, target.open("wb") as output:
        shutil.copyfileobj(source, output)
    return target


def _recording(name: str) -> str:
    return _STORAGE.sub(r"\1.\3", name)


def _listed(metadata: Path) -> list[str]:
    try:
        paths = yaml.safe_load(metadata.read_bytes())["rosbag2_bagfile_information"]
        return [Path(path).name.removesuffix(".zstd") for path in paths["relative_file_paths"]]
    except (OSError, yaml.YAMLError, KeyError, TypeError):  # The recorder did not get to write it.
        return []
