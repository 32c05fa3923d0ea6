"""Lists the files that make up a recording."""

from pathlib import Path

from bev_perception.bags.files import storage_files
from bev_perception.datasets.bop import find_scenes


def recorded_files(path: Path) -> list[Path]:
    """Return the files of a BOP folder's scenes, or the storage files of a bag."""
    if scenes := find_scenes(path):
        return sorted(file for scene in scenes for file in scene.rglob("*.*"))
    files, _ = storage_files(path)
    return files
