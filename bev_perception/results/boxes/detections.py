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
"""The speed in m/s above which an object counts as moving, as in nuScenes."""
PRECISE_BOX = np.dtype([("center", np.float64, 3), *BOX.descr[1:]])
"""The fields of `BOX`, with a centre that is precise enough for UTM coordinates."""
_UNKNOWN_VELOCITY = nan, nan


class Box(NamedTuple):
    """One upright 3D box. Lengths are in metres, and the yaw is in radians."""

    label: str
    score: float
    center: list[float]
    size: list[float]
    """The length, width and height."""
    yaw: float
    velocity: list[float] | None
    """The velocity over the ground along the frame's x and y, or None while it is unknown."""
    id: int | None = None
    """The number of its track, which is the same for one object from frame to frame."""
    attribute: str = ""
    """The nuScenes attribute of a true box, such as "vehicle.parked"."""

    @property
    def moving(self) -> bool:
        """Whether its velocity is known, and above MOVING_SPEED."""
        return self.velocity is not None and hypot(*self.velocity) > MOVING_SPEED


@dataclass(frozen=True)
class Detections:
    """The boxes of one frame. Iterating gives each as a `Box`, by falling score."""

    stamp_ns: int
    frame_id: str
    classes: Sequence[str]
    array: Array
    """The boxes as records with the fields of `ops.bev.decode.BOX`."""
    velocity_known: bool
    """Whether the velocities can be trusted. If not, `array` still holds the network's."""
    ids: Array | None = None
    """The number of each box's track, if the boxes are tracked."""
    attributes: Sequence[str] | None = None
    """The attribute of each box, if any box has one."""

    @classmethod
    def of(
        cls, stamp_ns: int, frame_id: str, classes: Sequence[str], boxes: Iterable[Box]
    ) -> "Detections":
        """Collect the boxes that are of these classes. In `array`, an unknown velocity is NaN."""
        rows = []
        attributes = []
        for box in boxes:
            if box.label not in classes:
                continue
            velocity = box.velocity or _UNKNOWN_VELOCITY
            label = classes.index(box.label)
            rows.append((box.center, box.size, box.yaw, velocity, box.score, label))
            attributes.append(box.attribute)
        return cls(
            stamp_ns,
            frame_id,
            classes,
            np.array(rows, PRECISE_BOX),
            velocity_known=True,
            attributes=attributes if any(attributes) else None,
        )

    def seen_from(self, frame_id: str, new_from_old: Transform, later_ns: int = 0) -> "Detections":
        """Return the boxes in another TF frame, after `later_ns` of travel at their velocities."""
        boxes = self.array.astype(PRECISE_BOX)
        boxes["center"][:, :2] += later_ns / SECOND * np.nan_to_num(boxes["velocity"])
        boxes["center"] = moved(new_from_old, boxes["center"])

        rotation = new_from_old[:2, :2]
        heading_x, heading_y = rotation @ [np.cos(boxes["yaw"]), np.sin(boxes["yaw"])]
        boxes["yaw"] = np.arctan2(heading_y, heading_x)
        boxes["velocity"] = boxes["velocity"] @ rotation.T
        return replace(self, stamp_ns=self.stamp_ns + later_ns, frame_id=frame_id, array=boxes)

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[Box]:
        fields = "label", "score", "center", "size", "yaw", "velocity"
        columns = [self.array[field].tolist() for field in fields]
        ids = [None] * len(self) if self.ids is None else self.ids.tolist()
        attributes = self.attributes or [""] * len(self)
        rows = zip(*columns, ids, attributes, strict=True)
        for label, score, center, size, yaw, velocity, track, attribute in rows:
            if not self.velocity_known or isnan(velocity[0]):
                velocity = None
            yield Box(self.classes[label], score, center, size, yaw, velocity, track, attribute)
