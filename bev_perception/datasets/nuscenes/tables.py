"""The JSON tables of a nuScenes release."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from bev_perception.arrays import Transform
from bev_perception.errors import PerceptionError

Row = dict[str, Any]


def release_folder(root: Path, version: str | None) -> Path:
    found = sorted(path.parent.name for path in root.glob("*/scene.json"))
    if version in found or (version is None and len(found) == 1):
        return root / (version or found[0])
    if not found:
        raise PerceptionError(f"{root} is no nuScenes folder: it has no v1.0-*/scene.json")
    raise PerceptionError(f"give --version as one of {', '.join(found)}")


def read_table(
    folder: Path, name: str, keep: Callable[[Row], bool] = lambda _: True
) -> dict[str, Row]:
    """By token. Rows are filtered as they are parsed, since some tables hold millions."""
    file = folder / f"{name}.json"
    try:
        rows = json.loads(file.read_bytes(), object_hook=lambda row: row if keep(row) else None)
        return {row["token"]: row for row in rows if row}
    except (ValueError, KeyError, TypeError) as error:
        raise PerceptionError(f"{file} is damaged: {error!r}") from error


def pose_of(row: Row) -> Transform:
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_quat(np.roll(row["rotation"], -1)).as_matrix()
    matrix[:3, 3] = row["translation"]
    return matrix
