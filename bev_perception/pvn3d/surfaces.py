"""The objects' surface points in a model folder, for ICP and for scoring on bags."""

from collections.abc import Mapping
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from bev_perception.arrays import Array
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.errors import PerceptionError
from bev_perception.pvn3d.config import read_config

_FILE = "surfaces.npz"


def write_surfaces(folder: Path, surfaces: Mapping[str, Array]) -> None:
    """Store each object's surface points. The objects must be in the order of their labels."""
    np.savez(folder / _FILE, *(points.astype(np.float32) for points in surfaces.values()))


def read_surfaces(model: ModelFolder) -> dict[str, Array]:
    """Return each object's surface points by its name."""
    file = model.path / _FILE
    if not file.is_file():
        raise PerceptionError(f"{model.path} has no meshes: import it again with --meshes")
    try:
        with np.load(file) as arrays:
            objects = read_config(model).objects.values()
            return {
                rigid_object.name: arrays[f"arr_{index}"].astype(float)
                for index, rigid_object in enumerate(objects)
            }
    except (ValueError, EOFError, KeyError, BadZipFile) as error:
        raise PerceptionError(f"{file} is damaged: {error}") from error
