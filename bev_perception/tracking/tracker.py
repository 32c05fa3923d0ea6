"""Gives a box the id of the box that it continues, by where their velocities put them."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from bev_perception.arrays import Array, Transform
from bev_perception.results.boxes.detections import Detections
from bev_perception.sensors.frame import Frame
from bev_perception.sensors.stamps import SECOND
from bev_perception.sensors.transforms import inverse

_TRACK = np.dtype(
    [
        ("position", float, 2),
        ("velocity", float, 2),
        ("label", int),
        ("id", np.int64),
        ("seen_ns", np.int64),
    ]
)
_MEMORY = 11 * SECOND // 10
_MOST_TRACKS = 2048
_REACH = 2.0
"""Metres between a box and its track's prediction. It grows with time at one of these speeds."""
_VELOCITY_ERROR, _UNKNOWN_SPEED = 2.0, 20.0
_CANDIDATES = 3


class Tracker:
    """No id is ever given to a second track."""

    def __init__(self) -> None:
        self._tracks = np.zeros(0, _TRACK)
        self._next_id, self._stamp_ns = 1, 0
        self._odom_from_base: Transform | None = None

    def identify(self, detections: Detections, frame: Frame) -> Detections:
        seconds = (frame.stamp_ns - self._stamp_ns) / SECOND
        ego_motion_known = self._advance(frame, seconds)
        tracks, boxes = self._tracks, np.zeros(len(detections), _TRACK)
        boxes["position"] = detections.array["center"][:, :2]
        boxes["velocity"] = detections.array["velocity"] if detections.velocity_known else np.nan
        boxes["label"], boxes["seen_ns"] = detections.array["label"], frame.stamp_ns

        # A track that has no velocity has not moved on, so the box steps back to meet it.
        earlier = boxes["position"] - seconds * np.nan_to_num(boxes["velocity"])
        predicted, continued = ~np.isnan(tracks["velocity"][:, 0]), np.zeros(len(tracks), bool)
        for group, positions, motion_known in (
            (np.flatnonzero(predicted), boxes["position"], True),
            (np.flatnonzero(~predicted), earlier, detections.velocity_known),
        ):
            speed = _VELOCITY_ERROR if motion_known and ego_motion_known else _UNKNOWN_SPEED
            free = np.flatnonzero(boxes["id"] == 0)
            points = _points(positions[free], boxes["label"][free])
            targets = _points(tracks["position"][group], tracks["label"][group])
            matched, partners = _nearest_first(points, targets, _REACH + speed * seconds)
            boxes["id"][free[matched]] = tracks["id"][group[partners]]
            continued[group[partners]] = True

        new = np.flatnonzero(boxes["id"] == 0)
        boxes["id"][new] = self._next_id + np.arange(len(new))
        self._next_id += len(new)
        self._tracks = np.concatenate([boxes, tracks[~continued]])[:_MOST_TRACKS]
        return replace(detections, ids=boxes["id"])

    def _advance(self, frame: Frame, seconds: float) -> bool:
        """Move the tracks to this frame's time and base. Returns whether ego motion is known."""
        remembered = (seconds > 0) & (frame.stamp_ns - self._tracks["seen_ns"] <= _MEMORY)
        tracks = self._tracks = self._tracks[remembered]
        tracks["position"] += seconds * np.nan_to_num(tracks["velocity"])
        before, continuous = self._odom_from_base, frame.odometry_since_ns <= self._stamp_ns
        self._stamp_ns, self._odom_from_base = frame.stamp_ns, frame.odom_from_base
        if before is None or frame.odom_from_base is None or not continuous:
            return False
        now_from_before = inverse(frame.odom_from_base) @ before
        rotation = now_from_before[:2, :2]
        tracks["position"] = tracks["position"] @ rotation.T + now_from_before[:2, 3]
        tracks["velocity"] = tracks["velocity"] @ rotation.T
        return True


def _points(positions: Array, labels: Array) -> Array:
    """Each class lies in a plane of its own, out of the others' reach."""
    return np.column_stack([positions, 1e3 * labels])


def _nearest_first(points: Array, targets: Array, reach: float) -> tuple[list[int], list[int]]:
    """The indices of pairs, in which no point and no target comes twice."""
    if not (len(points) and len(targets)):
        return [], []
    tree = KDTree(targets, balanced_tree=False, compact_nodes=False)
    distances, nearest = tree.query(points, _CANDIDATES, distance_upper_bound=reach)
    order = np.argsort(distances, axis=None, kind="stable")[: np.isfinite(distances).sum()]
    pairs: dict[int, int] = {}
    taken = set()
    candidates = zip((order // _CANDIDATES).tolist(), nearest.flat[order].tolist(), strict=True)
    for point, target in candidates:
        if point not in pairs and target not in taken:
            pairs[point] = target
            taken.add(target)
    return list(pairs), list(pairs.values())
