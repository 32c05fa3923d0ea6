"""The boxes of one frame."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bev_perception.arrays import Array


class Box(NamedTuple):
    label: str
    score: float
    center: list[float]
    size: list[float]
    """Length, width and height."""
    yaw: float
    velocity: list[float] | None
    """Over the ground, along the frame's x and y. None while unknown."""


@dataclass(frozen=True)
class Detections:
    """Iterate for `Box`es, by falling score."""

    stamp_ns: int
    frame_id: str
    classes: Sequence[str]
    array: Array
    """The same boxes as `ops.decode.BOX` records, with the network's velocity even if unknown."""
    velocity_known: bool

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[Box]:
        for label, *fields, velocity in zip(
            *(self.array[field].tolist() for field in Box._fields), strict=True
        ):
            yield Box._make(
                [self.classes[label], *fields, velocity if self.velocity_known else None]
            )
