"""The TF tree, with tf2's interpolation and no need of ROS."""

import math
from bisect import bisect_left
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from bev_perception.arrays import Transform
from bev_perception.errors import InputError, SetupError
from bev_perception.sensors.stamps import REWIND, SECOND, stamp_ns
from bev_perception.sensors.transforms import inverse

_KEEP = 10 * SECOND
_LONGEST_GAP = SECOND
_Pose = tuple[float, ...]
"""A translation, and a unit quaternion x, y, z, w."""


class TransformError(SetupError):
    """The tree cannot answer."""


class TransformPendingError(TransformError):
    """The tree cannot answer yet, but the transform is still being published."""


def _matrix(pose: _Pose) -> Transform:
    tx, ty, tz, x, y, z, w = pose
    return np.array(
        [
            [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w), tx],
            [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w), ty],
            [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y), tz],
            [0, 0, 0, 1],
        ]
    )


def _between(before: _Pose, after: _Pose, fraction: float) -> _Pose:
    # SciPy's Slerp takes many times as long, and this runs for every image.
    pairs = list(zip(before, after, strict=True))
    cosine = sum(a * b for a, b in pairs[3:])
    angle = max(math.acos(min(abs(cosine), 1.0)), 1e-9)
    early = math.sin((1 - fraction) * angle) / math.sin(angle)
    late = math.copysign(math.sin(fraction * angle) / math.sin(angle), cosine)
    position = [a + fraction * (b - a) for a, b in pairs[:3]]
    return *position, *[early * a + late * b for a, b in pairs[3:]]


@dataclass
class _Link:
    parent: str
    child: str
    static: bool
    stamps: list[int] = field(default_factory=list)
    poses: list[_Pose] = field(default_factory=list)

    def add(self, stamp: int, pose: _Pose) -> None:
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
        if mounting and self.poses[0] == self.poses[-1]:
            return _matrix(self.poses[0])
        pending = 0 < stamp - self.stamps[-1] <= _LONGEST_GAP
        raise (TransformPendingError if pending else TransformError)(
            f"/tf has no transform from {self.parent!r} to {self.child!r} at the images' time"
        )


_Chain = list[tuple[_Link, bool]]
"""Links from the bottom up, and whether each is a mounting."""
_Route = tuple[Transform | None, _Chain, _Chain]
"""The result if it is static, and the ways up from the source and from the target."""


class TransformTree:
    def __init__(self) -> None:
        self._link_above: dict[str, _Link] = {}
        self._routes: dict[tuple[str, str, str], _Route] = {}

    def add(self, message: Any, *, static: bool) -> None:
        """Take a geometry_msgs/TransformStamped."""
        parent, child = message.header.frame_id.lstrip("/"), message.child_frame_id.lstrip("/")
        t, q = message.transform.translation, message.transform.rotation
        norm = math.hypot(q.x, q.y, q.z, q.w)
        if not (math.isfinite(t.x + t.y + t.z) and abs(norm - 1) < 0.01):
            raise InputError(f"TF from {parent!r} to {child!r} has a NaN or no unit quaternion")
        pose = t.x, t.y, t.z, q.x / norm, q.y / norm, q.z / norm, q.w / norm
        link = self._link_above.get(child)
        if link is None or (link.parent, link.static) != (parent, static):
            if child in self.lineage(parent):
                raise InputError(f"TF from {parent!r} to {child!r} closes a loop")
            link = self._link_above[child] = _Link(parent, child, static)
            self._routes.clear()
        if static:
            self._routes.clear()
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
        key = target, source, vehicle
        if key not in self._routes:
            self._routes[key] = self._route(*key)
        target_from_source, upward, downward = self._routes[key]
        if target_from_source is not None:
            return target_from_source
        return _joined(upward, downward, stamp)

    def _route(self, target: str, source: str, vehicle: str) -> _Route:
        above_target, above_source = self.lineage(target), self.lineage(source)
        if above_target[-1] != above_source[-1]:
            raise TransformError(
                f"TF does not connect {source!r} to {target!r}: publish that transform"
            )
        moving = self.lineage(vehicle) if vehicle else above_target + above_source
        upward, downward = (
            [(self._link_above[frame], frame not in moving) for frame in own if frame not in other]
            for own, other in ((above_source, above_target), (above_target, above_source))
        )
        static = all(link.static for link, _ in upward + downward)
        return _joined(upward, downward, 0) if static else None, upward, downward


def _joined(upward: _Chain, downward: _Chain, stamp: int) -> Transform:
    """Up from the source to the frame that it shares with the target, and down to that."""

    def top_from_bottom(chain: _Chain) -> Transform:
        links = [link.parent_from_child(stamp, mounting=mounting) for link, mounting in chain]
        return reduce(np.matmul, reversed(links)) if links else np.eye(4)

    common_from_source = top_from_bottom(upward)
    return (
        inverse(top_from_bottom(downward)) @ common_from_source if downward else common_from_source
    )
