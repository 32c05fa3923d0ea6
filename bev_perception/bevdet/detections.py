"""The boxes of one frame, detected or true."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import hypot, isnan, nan
from typing import NamedTuple

import numpy as np

from bev_perception.arrays import Array, Transform
from bev_perception.ops.decode import BOX

MOVING_SPEED = 0.2
"""In m/s, as in nuScenes."""


class Box(NamedTuple):
    label: str
    score: float
    center: list[float]
    size: list[float]
    """Length, width and height."""
    yaw: float
    velocity: list[float] | None
    """Over the ground, along the frame's x and y. None while unknown."""

    @property
    def moving(self) -> bool:
        return self.velocity is not None and hypot(*self.velocity) > MOVING_SPEED

    def seen_from(self, new_from_old: Transform, seconds_later: float = 0) -> "Box":
        """The box in another frame, having moved on at its velocity."""
        rotation, velocity = new_from_old[:3, :3], np.array([*(self.velocity or (0, 0)), 0])
        center = rotation @ (self.center + seconds_later * velocity) + new_from_old[:3, 3]
        heading = rotation @ [np.cos(self.yaw), np.sin(self.yaw), 0]
        return self._replace(
            center=center.tolist(),
            yaw=float(np.arctan2(heading[1], heading[0])),
            velocity=self.velocity and (rotation @ velocity)[:2].tolist(),
        )


@dataclass(frozen=True)
class Detections:
    """Iterate for `Box`es, by falling score."""

    stamp_ns: int
    frame_id: str
    classes: Sequence[str]
    array: Array
    """The same boxes as `ops.decode.BOX` records, with the network's velocity even if unknown."""
    velocity_known: bool

    @classmethod
    def of(
        cls, stamp_ns: int, frame_id: str, classes: Sequence[str], boxes: Iterable[Box]
    ) -> "Detections":
        """Boxes of other classes are left out. In `array`, an unknown velocity is NaN."""
        rows = [
            (b.center, b.size, b.yaw, b.velocity or (nan, nan), b.score, classes.index(b.label))
            for b in boxes
            if b.label in classes
        ]
        return cls(stamp_ns, frame_id, classes, np.array(rows, BOX), velocity_known=True)

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[Box]:
        columns = (self.array[field].tolist() for field in Box._fields)
        for label, *fields, velocity in zip(*columns, strict=True):
            known = self.velocity_known and not isnan(velocity[0])
            yield Box._make([self.classes[label], *fields, velocity if known else None])
