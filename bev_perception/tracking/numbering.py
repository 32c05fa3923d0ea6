"""Keeps each object's number from frame to frame, so that its TF frame stays on it."""

from itertools import count
from math import dist
from typing import NamedTuple

from bev_perception.results.poses.poses import Poses
from bev_perception.sensors.stamps import SECOND

_MEMORY = SECOND


class _Sighting(NamedTuple):
    stamp_ns: int
    centre: list[float]


class Numbering:
    """Nearest pairs match first, at any distance. So the only one of a kind keeps number 0."""

    def __init__(self) -> None:
        self._seen: dict[tuple[str, int], _Sighting] = {}

    def __call__(self, found: Poses) -> Poses:
        now, centres = found.stamp_ns, [pose.box_centre.tolist() for pose in found.poses]
        seen = {key: old for key, old in self._seen.items() if 0 <= now - old.stamp_ns <= _MEMORY}
        pairs = sorted(
            (dist(old.centre, centres[index]), index, key)
            for index, pose in enumerate(found.poses)
            for key, old in seen.items()
            if key[0] == pose.object.name
        )
        keys: dict[int, tuple[str, int]] = {}
        for _, index, key in pairs:
            if index not in keys and key not in keys.values():
                keys[index] = key
        for index, pose in enumerate(found.poses):
            free = (key for n in count() if (key := (pose.object.name, n)) not in seen)
            seen[keys.setdefault(index, next(free))] = _Sighting(now, centres[index])
        self._seen = seen
        numbered = [pose._replace(number=keys[i][1]) for i, pose in enumerate(found.poses)]
        return found._replace(poses=numbered)
