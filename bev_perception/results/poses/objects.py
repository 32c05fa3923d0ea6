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
BOX_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
"""The corners of a unit cube about the origin. An index's three bits choose x, y and z."""
_SHORTEST_OBJECT_M = 0.005
_LONGEST_OBJECT_M = 3.0
_LEAST_BREADTH = 0.01
"""The least spread of points across their main direction, as a share of that along it."""
_LARGEST_FILE = 1 << 20

Point = tuple[float, float, float]
EightPoints = Annotated[tuple[Point, ...], Field(min_length=8, max_length=8)]


def is_plausible_length(metres: float) -> bool:
    """Return whether an object could be this long. If not, its units are wrong."""
    return _SHORTEST_OBJECT_M < metres < _LONGEST_OBJECT_M


class RigidObject(Record):
    """An object whose pose can be estimated. Its points are in metres, in its own frame."""

    model_config = ConfigDict(str_strip_whitespace=True)

    name: str = Field(min_length=1)
    symmetric: bool = False
    keypoints_m: EightPoints
    """The keypoints, in the order of the network's channels."""
    centre_m: Point
    corners_m: EightPoints
    """The corners of its bounding box."""
    radius_m: PositiveFloat | None = None
    diameter_m: PositiveFloat | None = None

    @field_validator("keypoints_m", "corners_m")
    @classmethod
    def _check_extent(cls, points: tuple[Point, ...]) -> tuple[Point, ...]:
        length = np.ptp(points, axis=0).max()
        if not is_plausible_length(length):
            raise ValueError(f"they span {length:g}, which is no object's size in metres")
        centred = points - np.mean(points, axis=0)
        along, across, _ = np.linalg.svd(centred, compute_uv=False)
        if across < _LEAST_BREADTH * along:
            raise ValueError("they lie on a line, which leaves the rotation about it open")
        return points

    @property
    def landmarks(self) -> Array:
        """The places that a cloud's points vote for: the keypoints, and then the centre."""
        return np.array([*self.keypoints_m, self.centre_m])

    @property
    def size(self) -> Array:
        """The sides of its bounding box, along x, y and z."""
        return np.ptp(self.corners_m, axis=0)

    @property
    def box_centre(self) -> Array:
        """The middle of its bounding box."""
        return np.mean(self.corners_m, axis=0)

    @property
    def radius(self) -> float:
        """Its stated radius, or else half the longest side of its box."""
        return self.radius_m or float(self.size.max() / 2)

    @property
    def reach(self) -> float:
        """The distance from its centre to the farthest corner of its box."""
        offsets = np.subtract(self.corners_m, self.centre_m)
        return float(np.linalg.norm(offsets, axis=1).max())


def read_objects(path: Path) -> dict[int, RigidObject]:
    """Read a file of keypoints, and return its objects by their rising ids in the data set."""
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
    return {
        object_id: validated(RigidObject, by_id[object_id], f"{path}, object {object_id}")
        for object_id in sorted(by_id)
    }


def _without_repeats(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    """Return pairs as a dictionary, or raise ValueError if a key repeats."""
    keys = [key for key, _ in pairs]
    if len(set(keys)) < len(keys):
        commonest = max(keys, key=keys.count)
        raise ValueError(f"{commonest!r} occurs twice")
    return dict(pairs)
