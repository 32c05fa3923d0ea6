"""The TF tree, with tf2's interpolation and no need of ROS. Times are in nanoseconds."""

import math
from bisect import bisect_left
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from bev_perception.arrays import Transform
from bev_perception.errors import InputError, SetupError
from bev_perception.sensors.stamps import REWIND, SECOND, frame_of, stamp_ns
from bev_perception.sensors.tf.quaternion_pose import (
    QuaternionPose,
    angle_between,
    pose_between,
    pose_matrix,
)
from bev_perception.sensors.tf.standstill import Standstill
from bev_perception.sensors.tf.static_claims import Claim, StaticClaims
from bev_perception.sensors.transforms import inverse

_HISTORY = 10 * SECOND
"""How long a link keeps its poses."""
_LONGEST_GAP = SECOND
"""The longest time without a pose that is interpolated over, or that counts as a mere delay."""
_NORM_TOLERANCE = 0.01
"""How far the length of a quaternion may be from 1."""
_SAME_METRES = 0.02
_SAME_RADIANS = math.radians(1)
"""The most by which two static transforms agree, as a nominal and a calibrated one do."""


class TransformError(SetupError):
    """The tree cannot answer."""


class TransformPendingError(TransformError):
    """The tree cannot answer yet, but the transform is still being published."""


class TransformConflictError(TransformError):
    """The tree has two answers."""


@dataclass
class _Link:
    """The recent poses of a frame in its parent, in order of time. A static link has only one."""

    parent: str
    child: str
    static: bool
    stamps: list[int] = field(default_factory=list)
    poses: list[QuaternionPose] = field(default_factory=list)
    held: tuple[int, QuaternionPose] | None = None
    """The last stamp and pose, if long past: they are a stray, or time has restarted."""
    standstill: Standstill = field(default_factory=Standstill)

    def add(self, stamp: int, pose: QuaternionPose) -> None:
        """Take a pose. One stamp that is far from the others does not cost the link its past."""
        if self.static or not self.stamps:
            self.stamps = [stamp]
            self.poses = [pose]
            return
        if self._newest_is_stray(stamp):
            del self.stamps[-1], self.poses[-1]

        held, self.held = self.held, None
        if stamp >= self.stamps[-1] - REWIND:
            self._insert(stamp, pose)
        elif held and 0 < stamp - held[0] <= _LONGEST_GAP:
            # Two poses in a row go on from an earlier time, so time has restarted.
            self.stamps = [held[0], stamp]
            self.poses = [held[1], pose]
        else:
            self.held = stamp, pose

    def _newest_is_stray(self, stamp: int) -> bool:
        """Tell whether a stamp goes on from the last but one, and leaves the last far ahead."""
        if len(self.stamps) < 2:
            return False
        return 0 < stamp - self.stamps[-2] <= _LONGEST_GAP < self.stamps[-1] - stamp

    def _insert(self, stamp: int, pose: QuaternionPose) -> None:
        """Insert a pose, in place of any with the same stamp, and forget those that are too old."""
        now = min(stamp, self.stamps[-1])  # A stamp from the future must not age the others.
        index = bisect_left(self.stamps, stamp)
        if self._has_stamp_at(index, stamp):
            self.poses[index] = pose
        else:
            self.stamps.insert(index, stamp)
            self.poses.insert(index, pose)

        expired = bisect_left(self.stamps, now - _HISTORY)
        del self.stamps[:expired]
        del self.poses[:expired]

    def parent_from_child(self, stamp: int, *, is_mounting: bool) -> Transform:
        """Return the pose at a time. That of a mounting holds at any time if it is constant."""
        if self.static:
            return pose_matrix(self.poses[0])
        index = bisect_left(self.stamps, stamp)
        if self._has_stamp_at(index, stamp):
            return pose_matrix(self.poses[index])
        if 0 < index < len(self.stamps):
            before = self.stamps[index - 1]
            after = self.stamps[index]
            if after - before <= _LONGEST_GAP:
                fraction = (stamp - before) / (after - before)
                pose = pose_between(self.poses[index - 1], self.poses[index], fraction)
                return pose_matrix(pose)
        if is_mounting and self.poses[0] == self.poses[-1]:
            return pose_matrix(self.poses[0])

        problem = f"/tf has no transform from {self.parent!r} to {self.child!r} at the images' time"
        if 0 < stamp - self.stamps[-1] <= _LONGEST_GAP:
            raise TransformPendingError(problem)
        raise TransformError(problem)

    def _has_stamp_at(self, index: int, stamp: int) -> bool:
        return index < len(self.stamps) and self.stamps[index] == stamp


_Chain = list[tuple[_Link, bool]]
"""Successive links from the bottom up, each with whether it is a mounting."""


class _Route(NamedTuple):
    """The way between two frames, which leads over the lowest frame that both lie under."""

    source_chain: _Chain
    """The links from the source up to that common frame."""
    target_chain: _Chain
    """The links from the target up to that common frame."""
    static_result: Transform | None
    """The transform target_from_source, if all of the links are static."""


class TransformTree:
    """The frames of /tf and /tf_static, each with its recent poses in its parent."""

    def __init__(self) -> None:
        self._link_above: dict[str, _Link] = {}
        self._routes: dict[tuple[str, str, str], _Route] = {}
        """The routes found so far, by target, source and vehicle."""
        self._claims = StaticClaims()

    def add(self, message: Any, *, static: bool) -> None:
        """Take a geometry_msgs/TransformStamped. One that cannot be used raises `InputError`."""
        parent = frame_of(message)
        child = message.child_frame_id.lstrip("/")
        pose = _read_pose(message.transform, parent, child)

        link = self._link_above.get(child)
        if link is None or link.parent != parent or link.static != static:
            if child in self.lineage(parent):
                raise InputError(f"TF from {parent!r} to {child!r} closes a loop")
            link = _Link(parent, child, static)
            self._link_above[child] = link
            self._routes.clear()
        if static:
            self._routes.clear()  # Their static results may hold the link's old pose.
            self._claims.add(child, Claim(parent, pose), stamp_ns(message))
        link.add(stamp_ns(message), pose)

    @property
    def frames(self) -> Collection[str]:
        """The names of all frames that have a parent."""
        return self._link_above.keys()

    def lineage(self, frame: str) -> list[str]:
        """Return the frame, its parent, and so on up to the root."""
        frames = [frame]
        while link := self._link_above.get(frames[-1]):
            frames.append(link.parent)
        return frames

    def moves(self, frame: str) -> bool:
        """Tell whether the frame's link to its parent comes on /tf, and not on /tf_static."""
        return frame in self._link_above and not self._link_above[frame].static

    def is_frozen(self, odom: str, base: str, stamp: int) -> bool:
        """Tell whether the link that moves a vehicle has stopped changing, as no vehicle stops."""
        for frame in self.lineage(base):
            if frame == odom:
                break
            link = self._link_above.get(frame)
            if link and link.standstill.is_frozen(link.stamps, link.poses, stamp):
                return True
        return False

    def lookup(self, target: str, source: str, stamp: int, *, vehicle: str = "") -> Transform:
        """Return target_from_source at a time, or raise `TransformError`.

        If a `vehicle` is named, links on /tf that do not move that frame are mountings. A mounting
        that is constant holds at any time.
        """
        self._claims.note_use(stamp)
        key = (target, source, vehicle)
        if key not in self._routes:
            route = self._find_route(target, source, vehicle)
            for link, _ in route.source_chain + route.target_chain:
                self._refuse_conflict(link)
            self._routes[key] = route
        route = self._routes[key]
        if route.static_result is not None:
            return route.static_result
        return _target_from_source(route.source_chain, route.target_chain, stamp)

    def _refuse_conflict(self, link: _Link) -> None:
        """Raise an error if /tf_static also puts the link's frame somewhere else."""
        if not link.static:
            return
        for rival in self._claims.rivals(link.child, Claim(link.parent, link.poses[0])):
            try:
                rival_parent_from_child = self._find_route(
                    rival.parent, link.child, ""
                ).static_result
            except TransformError:
                continue  # The rival's parent is in another tree, so the two cannot be compared.
            if rival_parent_from_child is None:
                continue
            if not _agree(rival_parent_from_child, pose_matrix(rival.pose)):
                parents = " and ".join(map(repr, sorted({link.parent, rival.parent})))
                raise TransformConflictError(
                    f"/tf_static has conflicting transforms to {link.child!r}, from {parents}: "
                    "publish only one, and start again"
                )

    def _find_route(self, target: str, source: str, vehicle: str) -> _Route:
        target_lineage = self.lineage(target)
        source_lineage = self.lineage(source)
        if target_lineage[-1] != source_lineage[-1]:
            raise TransformError(
                f"TF does not connect {source!r} to {target!r}: publish that transform"
            )
        moving_frames = self.lineage(vehicle) if vehicle else target_lineage + source_lineage
        source_chain = self._chain(source_lineage, target_lineage, moving_frames)
        target_chain = self._chain(target_lineage, source_lineage, moving_frames)

        static_result = None
        if all(link.static for link, _ in source_chain + target_chain):
            static_result = _target_from_source(source_chain, target_chain, stamp=0)
        return _Route(source_chain, target_chain, static_result)

    def _chain(
        self, lineage: list[str], other_lineage: list[str], moving_frames: list[str]
    ) -> _Chain:
        """Return the links along a lineage, up to where it joins the other."""
        chain = []
        for frame in lineage:
            if frame in other_lineage:
                break
            is_mounting = frame not in moving_frames
            chain.append((self._link_above[frame], is_mounting))
        return chain


def _read_pose(transform: Any, parent: str, child: str) -> QuaternionPose:
    """Read a geometry_msgs/Transform, and normalise its quaternion."""
    t = transform.translation
    q = transform.rotation
    norm = math.hypot(q.x, q.y, q.z, q.w)
    if not (math.isfinite(t.x + t.y + t.z) and abs(norm - 1) < _NORM_TOLERANCE):
        raise InputError(f"TF from {parent!r} to {child!r} has a NaN or no unit quaternion")
    return t.x, t.y, t.z, q.x / norm, q.y / norm, q.z / norm, q.w / norm


def _agree(pose: Transform, other: Transform) -> bool:
    """Tell whether two poses are the same but for the error of a calibration."""
    metres = math.dist(pose[:3, 3], other[:3, 3])
    radians = angle_between(pose[:3, :3], other[:3, :3])
    return metres <= _SAME_METRES and radians <= _SAME_RADIANS


def _target_from_source(source_chain: _Chain, target_chain: _Chain, stamp: int) -> Transform:
    """Go up from the source to the frame that it shares with the target, and down to the target."""
    common_from_source = _top_from_bottom(source_chain, stamp)
    if not target_chain:
        return common_from_source
    common_from_target = _top_from_bottom(target_chain, stamp)
    return inverse(common_from_target) @ common_from_source


def _top_from_bottom(chain: _Chain, stamp: int) -> Transform:
    """Multiply the poses of a chain's links at a time."""
    if not chain:
        return np.eye(4)
    poses = [link.parent_from_child(stamp, is_mounting=is_mounting) for link, is_mounting in chain]
    return reduce(np.matmul, reversed(poses))
