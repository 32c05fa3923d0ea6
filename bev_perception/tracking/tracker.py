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
"""One track, in the base frame of the latest frame. An unknown velocity is NaN."""
_NO_ID = 0
_MEMORY_NS = 11 * SECOND // 10
"""The time for which a track outlives its last box."""
_MOST_TRACKS = 2048

_REACH_METRES = 2.0
"""The distance within which a box continues a track's prediction, if no time has passed."""
_VELOCITY_ERROR = 2.0
"""The speed in m/s at which the reach grows if both the object's and the ego motion are known."""
_UNKNOWN_SPEED = 20.0
"""The speed in m/s at which the reach grows if either motion is unknown."""
_CANDIDATES = 3
"""The number of nearest tracks that each box may choose from."""
_METRES_BETWEEN_CLASSES = 1e3


class Tracker:
    """Gives ids to the boxes of successive frames. No id is ever given to a second track."""

    def __init__(self) -> None:
        self._tracks = np.zeros(0, _TRACK)
        self._next_id = 1
        self._stamp_ns = 0
        self._odom_from_base: Transform | None = None

    def identify(self, detections: Detections, frame: Frame) -> Detections:
        """Return the frame's detections with their ids, and remember them for the next frame."""
        seconds = (frame.stamp_ns - self._stamp_ns) / SECOND
        self._forget_old_tracks(frame.stamp_ns)
        self._tracks["position"] += seconds * np.nan_to_num(self._tracks["velocity"])
        ego_motion_known = self._follow_ego_motion(frame)
        self._stamp_ns = frame.stamp_ns
        self._odom_from_base = frame.odom_from_base

        boxes = _as_tracks(detections, frame.stamp_ns)
        has_velocity = ~np.isnan(self._tracks["velocity"][:, 0])
        continued = np.zeros(len(self._tracks), bool)

        # Tracks that have a velocity have moved on to this frame's time, and match first.
        reach = _reach(seconds, motion_known=ego_motion_known)
        matched = self._hand_on_ids(np.flatnonzero(has_velocity), boxes, boxes["position"], reach)
        continued[matched] = True

        # A track that has no velocity has not moved on, so the box steps back to meet it.
        earlier_positions = boxes["position"] - seconds * np.nan_to_num(boxes["velocity"])
        reach = _reach(seconds, motion_known=ego_motion_known and detections.velocity_known)
        matched = self._hand_on_ids(np.flatnonzero(~has_velocity), boxes, earlier_positions, reach)
        continued[matched] = True

        self._give_new_ids(boxes)
        self._tracks = np.concatenate([boxes, self._tracks[~continued]])[:_MOST_TRACKS]
        return replace(detections, ids=boxes["id"])

    def _forget_old_tracks(self, now_ns: int) -> None:
        """Drop the tracks that were last seen too long ago, or all if time has not advanced."""
        if now_ns <= self._stamp_ns:
            self._tracks = np.zeros(0, _TRACK)
            return
        ages_ns = now_ns - self._tracks["seen_ns"]
        self._tracks = self._tracks[ages_ns <= _MEMORY_NS]

    def _follow_ego_motion(self, frame: Frame) -> bool:
        """Move the tracks into this frame's base if the ego motion is known, and tell if it is."""
        odom_from_before = self._odom_from_base
        odometry_is_continuous = frame.odometry_since_ns <= self._stamp_ns
        if odom_from_before is None or frame.odom_from_base is None or not odometry_is_continuous:
            return False
        now_from_before = inverse(frame.odom_from_base) @ odom_from_before
        rotation = now_from_before[:2, :2]
        translation = now_from_before[:2, 3]
        self._tracks["position"] = self._tracks["position"] @ rotation.T + translation
        self._tracks["velocity"] = self._tracks["velocity"] @ rotation.T
        return True

    def _hand_on_ids(
        self, track_indices: Array, boxes: Array, box_positions: Array, reach: float
    ) -> Array:
        """Give the ids of these tracks to the nearest boxes that have none yet.

        Return the indices of the tracks that found a box.
        """
        tracks = self._tracks
        box_indices = np.flatnonzero(boxes["id"] == _NO_ID)
        points = _apart_by_class(box_positions[box_indices], boxes["label"][box_indices])
        targets = _apart_by_class(tracks["position"][track_indices], tracks["label"][track_indices])
        paired_points, paired_targets = _pair_nearest_first(points, targets, reach)
        matched_tracks = track_indices[paired_targets]
        boxes["id"][box_indices[paired_points]] = tracks["id"][matched_tracks]
        return matched_tracks

    def _give_new_ids(self, boxes: Array) -> None:
        """Start a track for each box that continues none."""
        unmatched = np.flatnonzero(boxes["id"] == _NO_ID)
        boxes["id"][unmatched] = self._next_id + np.arange(len(unmatched))
        self._next_id += len(unmatched)


def _as_tracks(detections: Detections, stamp_ns: int) -> Array:
    """Return the boxes as tracks that have no id yet."""
    boxes = np.zeros(len(detections), _TRACK)
    boxes["position"] = detections.array["center"][:, :2]
    boxes["velocity"] = detections.array["velocity"] if detections.velocity_known else np.nan
    boxes["label"] = detections.array["label"]
    boxes["seen_ns"] = stamp_ns
    return boxes


def _reach(seconds: float, *, motion_known: bool) -> float:
    """Return the metres within which a box continues a track, this long after the last frame."""
    speed = _VELOCITY_ERROR if motion_known else _UNKNOWN_SPEED
    return _REACH_METRES + speed * seconds


def _apart_by_class(positions: Array, labels: Array) -> Array:
    """Return 3D points that put each class in a plane of its own, out of the others' reach."""
    return np.column_stack([positions, _METRES_BETWEEN_CLASSES * labels])


def _pair_nearest_first(points: Array, targets: Array, reach: float) -> tuple[list[int], list[int]]:
    """Return the indices of paired points, and those of their targets. None of them comes twice."""
    if len(points) == 0 or len(targets) == 0:
        return [], []
    tree = KDTree(targets, balanced_tree=False, compact_nodes=False)
    distances, nearest_targets = tree.query(points, _CANDIDATES, distance_upper_bound=reach)
    # Candidates out of reach have an infinite distance, and so they sort last.
    count_in_reach = np.isfinite(distances).sum()
    order = np.argsort(distances, axis=None, kind="stable")[:count_in_reach]
    candidate_points = (order // _CANDIDATES).tolist()
    candidate_targets = nearest_targets.flat[order].tolist()

    target_of_point: dict[int, int] = {}
    taken_targets = set()
    for point, target in zip(candidate_points, candidate_targets, strict=True):
        if point not in target_of_point and target not in taken_targets:
            target_of_point[point] = target
            taken_targets.add(target)
    return list(target_of_point), list(target_of_point.values())
