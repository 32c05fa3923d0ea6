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
"""One record of a table. Rows refer to one another by their tokens."""


def release_folder(root: Path, version: str | None) -> Path:
    """Return the folder of a version's tables. The version may be None if there is only one."""
    versions = sorted(path.parent.name for path in root.glob("*/scene.json"))
    if not versions:
        raise PerceptionError(f"{root} is no nuScenes folder: it has no v1.0-*/scene.json")
    if version is None and len(versions) == 1:
        return root / versions[0]
    if version in versions:
        return root / version
    raise PerceptionError(f"give --version as one of {', '.join(versions)}")


def read_table(
    folder: Path, name: str, keep: Callable[[Row], bool] = lambda _: True
) -> dict[str, Row]:
    """Return the rows of a table that `keep` accepts, by token.

    Rows are filtered as they are parsed, since some tables hold millions.
    """
    file = folder / f"{name}.json"
    try:
        rows = json.loads(file.read_bytes(), object_hook=lambda row: row if keep(row) else None)
        return {row["token"]: row for row in rows if row}
    except (ValueError, KeyError, TypeError) as error:
        raise PerceptionError(f"{file} is damaged: {error!r}") from error


def pose_of(row: Row) -> Transform:
    """Return the transform that a row's rotation and translation describe."""
    # nuScenes puts a quaternion's w first, and SciPy puts it last.
    quaternion = np.roll(row["rotation"], -1)
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_quat(quaternion).as_matrix()
    matrix[:3, 3] = row["translation"]
    return matrix
