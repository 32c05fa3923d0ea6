"""The TF tree, with tf2's interpolation and no need of ROS."""

import math
from bisect import bisect_left
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bev_perception.arrays import Array, Transform
from bev_perception.errors import InputError, SetupError
from bev_perception.sensors.poses import inverse
from bev_perception.sensors.stamps import REWIND, SECOND, stamp_ns

_KEEP = 10 * SECOND
_LONGEST_GAP = SECOND


class TransformError(SetupError):
    """The tree cannot answer."""


class TransformPendingError(TransformError):
    """The tree cannot answer yet, but the transform is still being published."""


def _matrix(pose: Array) -> Transform:
    """From a translation and a unit quaternion x, y, z, w."""
    tx, ty, tz, x, y, z, w = pose.tolist()
    return np.array(
        [
            [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w), tx],
            [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w), ty],
            [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y), tz],
            [0, 0, 0, 1],
        ]
    )


def _between(before: Array, after: Array, fraction: float) -> Array:
    # SciPy's Slerp takes ten times as long, and this runs for every image.
    pose = before + fraction * (after - before)
    cosine = float(before[3:] @ after[3:])
    angle = max(math.acos(min(abs(cosine), 1.0)), 1e-9)
    weight = math.copysign(1, cosine) * math.sin(fraction * angle)
    pose[3:] = (math.sin((1 - fraction) * angle) * before[3:] + weight * after[3:]) / math.sin(
        angle
    )
    return pose


@dataclass
class _Link:
    parent: str
    child: str
    static: bool
    stamps: list[int] = field(default_factory=list)
    poses: list[Array] = field(default_factory=list)

    def add(self, stamp: int, pose: Array) -> None:
        if self.static or (self.stamps and stamp < self.stamps[-1] - REWIND):
            self.stamps, self.poses = [], []
        index = bisect_left(self.stamps, stamp)
        replaced = slice(index, index + (self.stamps[index : index + 1] == [stamp]))
        self.stamps[replaced], self.poses[replaced] = [stamp], [pose]
        expired = bisect_left(self.stamps, self.stamps[-1] - _KEEP)
        del self.stamps[:expired], self.poses[:expired]

    def parent_from_child(self, stamp: int, *, mounting: bool) -> Transform:
        index = 0 if self.static else bisect_left(self.stamps, stamp)
        if self.static or self.stamps[index : index + 1] == [stamp]:
            return _matrix(self.poses[index])
        if 0 < index < len(self.stamps):
            before, after = self.stamps[index - 1 : index + 1]
            if after - before <= _LONGEST_GAP:
                fraction = (stamp - before) / (after - before)
                return _matrix(_between(self.poses[index - 1], self.poses[index], fraction))
        if mounting and (self.poses[0] == self.poses[-1]).all():
            return _matrix(self.poses[0])
        pending = 0 < stamp - self.stamps[-1] <= _LONGEST_GAP
        raise (TransformPendingError if pending else TransformError)(
            f"/tf has no transform from {self.parent!r} to {self.child!r} at the images' time"
        )


class TransformTree:
    def __init__(self) -> None:
        self._link_above: dict[str, _Link] = {}

    def add(self, message: Any, *, static: bool) -> None:
        """Take a geometry_msgs/TransformStamped."""
        parent, child = message.header.frame_id.lstrip("/"), message.child_frame_id.lstrip("/")
        t, q = message.transform.translation, message.transform.rotation
        pose = np.array([t.x, t.y, t.z, q.x, q.y, q.z, q.w])
        norm = math.hypot(q.x, q.y, q.z, q.w)
        if not (np.isfinite(pose).all() and abs(norm - 1) < 0.01):
            raise InputError(f"TF from {parent!r} to {child!r} has a NaN or no unit quaternion")
        pose[3:] /= norm
        link = self._link_above.get(child)
        if link is None or (link.parent, link.static) != (parent, static):
            if child in self.lineage(parent):
                raise InputError(f"TF from {parent!r} to {child!r} closes a loop")
            link = self._link_above[child] = _Link(parent, child, static)
        link.add(stamp_ns(message), pose)

    def lineage(self, frame: str) -> list[str]:
        """The frame, its parent, and so on up to the root."""
        frames = [frame]
        while link := self._link_above.get(frames[-1]):
            frames.append(link.parent)
        return frames

    def moves(self, frame: str) -> bool:
        """Whether the frame's link to its parent comes on /tf."""
        return frame in self._link_above and not self._link_above[frame].static

    def lookup(self, target: str, source: str, stamp: int, *, vehicle: str = "") -> Transform:
        """target_from_source at that time.

        Links on /tf that do not move the `vehicle` are mountings. If constant, they always hold.
        """
        above_target, above_source = self.lineage(target), self.lineage(source)
        if above_target[-1] != above_source[-1]:
            raise TransformError(
                f"TF does not connect {source!r} to {target!r}: publish that transform"
            )
        common_from_target, common_from_source = (
            self._chain([frame for frame in own if frame not in other], stamp, vehicle)
            for own, other in ((above_target, above_source), (above_source, above_target))
        )
        return inverse(common_from_target) @ common_from_source

    def _chain(self, frames: list[str], stamp: int, vehicle: str) -> Transform:
        top_from_bottom, moving = np.eye(4), self.lineage(vehicle) if vehicle else frames
        for frame in frames:
            link = self._link_above[frame].parent_from_child(stamp, mounting=frame not in moving)
            top_from_bottom = link @ top_from_bottom
        return top_from_bottom
