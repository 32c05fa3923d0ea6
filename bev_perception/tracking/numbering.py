"""Keeps each object's number from frame to frame, so that its TF frame stays on it."""

from collections.abc import Container
from math import dist
from typing import NamedTuple

from bev_perception.results.poses.poses import Poses
from bev_perception.sensors.stamps import SECOND

_MEMORY_NS = SECOND
"""The time for which an object that is not seen keeps its number."""


class _Identity(NamedTuple):
    """One object, as the name of its kind and its number among that kind."""

    name: str
    number: int


class _Sighting(NamedTuple):
    """When and where an object was last seen."""

    stamp_ns: int
    centre: list[float]


class Numbering:
    """Numbers the poses of each frame after the objects of the frames before.

    The nearest pairs match first, at any distance. So the only one of a kind keeps number 0.
    """

    def __init__(self) -> None:
        self._sightings: dict[_Identity, _Sighting] = {}

    def __call__(self, estimated: Poses) -> Poses:
        """Return the poses with their numbers, and remember them for the next frame."""
        self._forget_old_sightings(estimated.stamp_ns)
        names = [pose.object.name for pose in estimated.poses]
        centres = [pose.box_centre.tolist() for pose in estimated.poses]
        matches = self._match(names, centres)

        numbered = []
        for index, pose in enumerate(estimated.poses):
            if index in matches:
                identity = matches[index]
            else:
                identity = _lowest_free_identity(names[index], self._sightings)
            self._sightings[identity] = _Sighting(estimated.stamp_ns, centres[index])
            numbered.append(pose._replace(number=identity.number))
        return estimated._replace(poses=numbered)

    def _forget_old_sightings(self, now_ns: int) -> None:
        """Drop the sightings that are too old, and those from before time jumped back."""
        self._sightings = {
            identity: sighting
            for identity, sighting in self._sightings.items()
            if 0 <= now_ns - sighting.stamp_ns <= _MEMORY_NS
        }

    def _match(self, names: list[str], centres: list[list[float]]) -> dict[int, _Identity]:
        """Return the remembered object that each pose continues, by the pose's index."""
        candidates = []
        for index, name in enumerate(names):
            for identity, sighting in self._sightings.items():
                if identity.name == name:
                    distance = dist(sighting.centre, centres[index])
                    candidates.append((distance, index, identity))

        matches: dict[int, _Identity] = {}
        for _, index, identity in sorted(candidates):
            if index not in matches and identity not in matches.values():
                matches[index] = identity
        return matches


def _lowest_free_identity(name: str, taken: Container[_Identity]) -> _Identity:
    number = 0
    while _Identity(name, number) in taken:
        number += 1
    return _Identity(name, number)
