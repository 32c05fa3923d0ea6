"""The rigid objects that a pose model knows, and the keypoints.json that describes them."""

import json
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import ConfigDict, Field, PositiveFloat, field_validator

from bev_perception.arrays import Array
from bev_perception.errors import PerceptionError
from bev_perception.validation import Record, validated

KEYPOINTS = 8
KEYPOINTS_FILE = "keypoints.json"
SIZE_LIMITS = 0.005, 3.0
"""In metres. Beyond them, the units are wrong."""
BOX_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
_LARGEST_FILE = 1 << 20
Point = tuple[float, float, float]
EightPoints = Annotated[tuple[Point, ...], Field(min_length=8, max_length=8)]


class RigidObject(Record):
    """Points are in the object's own frame."""

    model_config = ConfigDict(str_strip_whitespace=True)

    name: str = Field(min_length=1)
    symmetric: bool = False
    keypoints_m: EightPoints
    """In the order of the network's channels."""
    centre_m: Point
    corners_m: EightPoints
    """Of its bounding box."""
    radius_m: PositiveFloat | None = None
    diameter_m: PositiveFloat | None = None

    @field_validator("keypoints_m", "corners_m")
    @classmethod
    def _in_metres(cls, points: tuple[Point, ...]) -> tuple[Point, ...]:
        if not SIZE_LIMITS[0] < (side := np.ptp(points, axis=0).max()) < SIZE_LIMITS[1]:
            raise ValueError(f"they span {side:g}, which is no object's size in metres")
        spread = np.linalg.svd(points - np.mean(points, axis=0), compute_uv=False)
        if spread[1] < 0.01 * spread[0]:
            raise ValueError("they lie on a line, which leaves the rotation about it open")
        return points

    @property
    def landmarks(self) -> Array:
        """What the points vote for: the keypoints, and then the centre."""
        return np.array([*self.keypoints_m, self.centre_m])

    @property
    def size(self) -> Array:
        return np.ptp(self.corners_m, axis=0)

    @property
    def box_centre(self) -> Array:
        return np.mean(self.corners_m, axis=0)

    @property
    def radius(self) -> float:
        return self.radius_m or float(self.size.max() / 2)

    @property
    def reach(self) -> float:
        """From the centre to the farthest corner."""
        return float(np.linalg.norm(np.subtract(self.corners_m, self.centre_m), axis=1).max())


def read_objects(path: Path) -> dict[int, RigidObject]:
    """By their ids in the data set, rising."""
    if not path.is_file():
        raise PerceptionError(
            f"{path} is missing: put the objects' keypoints there, or give --keypoints. "
            "`bev-perception keypoints` makes them for your own meshes"
        )
    if path.stat().st_size > _LARGEST_FILE:
        raise PerceptionError(f"{path} is too large for a file of keypoints: the limit is 1 MB")
    try:
        entries = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
        by_id = _without_repeats([(int(key), value) for key, value in entries.items()])
    except (ValueError, AttributeError) as error:
        raise PerceptionError(f"{path} must be JSON that maps ids to objects: {error}") from error
    return {id: validated(RigidObject, by_id[id], f"{path}, object {id}") for id in sorted(by_id)}


def _without_repeats(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    keys = [key for key, _ in pairs]
    if len(set(keys)) < len(keys):
        raise ValueError(f"{max(keys, key=keys.count)!r} occurs twice")
    return dict(pairs)
