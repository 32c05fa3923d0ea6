"""The boxes of one frame, detected or true."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import hypot, isnan, nan
from typing import NamedTuple

import numpy as np

from bev_perception.arrays import Array, Transform
from bev_perception.ops.bev.decode import BOX
from bev_perception.sensors.stamps import SECOND
from bev_perception.sensors.transforms import moved

MOVING_SPEED = 0.2
"""In m/s, as in nuScenes."""
PRECISE_BOX = np.dtype([("center", np.float64, 3), *BOX.descr[1:]])
"""Its centre can be in UTM coordinates."""


class Box(NamedTuple):
    label: str
    score: float
    center: list[float]
    size: list[float]
    """Length, width and height."""
    yaw: float
    velocity: list[float] | None
    """Over the ground, along the frame's x and y. None while unknown."""
    id: int | None = None
    """The same for one object from frame to frame."""
    attribute: str = ""
    """Of ground truth, as in nuScenes."""

    @property
    def moving(self) -> bool:
        return self.velocity is not None and hypot(*self.velocity) > MOVING_SPEED


@dataclass(frozen=True)
class Detections:
    """Iterate for `Box`es, by falling score."""

    stamp_ns: int
    frame_id: str
    classes: Sequence[str]
    array: Array
    """The same boxes with the fields of `ops.decode.BOX`, and the network's velocity if unknown."""
    velocity_known: bool
    ids: Array | None = None
    attributes: Sequence[str] | None = None

    @classmethod
    def of(
        cls, stamp_ns: int, frame_id: str, classes: Sequence[str], boxes: Iterable[Box]
    ) -> "Detections":
        """Boxes of other classes are left out. In `array`, an unknown velocity is NaN."""
        kept = [box for box in boxes if box.label in classes]
        rows = [
            (b.center, b.size, b.yaw, b.velocity or (nan, nan), b.score, classes.index(b.label))
            for b in kept
        ]
        array, attributes = np.array(rows, PRECISE_BOX), [box.attribute for box in kept]
        return cls(
            stamp_ns, frame_id, classes, array, True, None, attributes if any(attributes) else None
        )

    def seen_from(self, frame_id: str, new_from_old: Transform, later_ns: int = 0) -> "Detections":
        """The boxes in another frame, having moved on at their velocities."""
        boxes, rotation = self.array.astype(PRECISE_BOX), new_from_old[:2, :2]
        boxes["center"][:, :2] += later_ns / SECOND * np.nan_to_num(boxes["velocity"])
        boxes["center"] = moved(new_from_old, boxes["center"])
        x, y = rotation @ [np.cos(boxes["yaw"]), np.sin(boxes["yaw"])]
        boxes["yaw"], boxes["velocity"] = np.arctan2(y, x), boxes["velocity"] @ rotation.T
        return replace(self, stamp_ns=self.stamp_ns + later_ns, frame_id=frame_id, array=boxes)

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[Box]:
        columns = (self.array[field].tolist() for field in Box._fields[:-2])
        ids = [None] * len(self) if self.ids is None else self.ids.tolist()
        attributes = self.attributes or [""] * len(self)
        for label, *fields, velocity, track, attribute in zip(
            *columns, ids, attributes, strict=True
        ):
            known = self.velocity_known and not isnan(velocity[0])
            yield Box._make(
                [self.classes[label], *fields, velocity if known else None, track, attribute]
            )
