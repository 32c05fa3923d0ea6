"""Pose errors over many frames, as the LineMOD and YCB-Video benchmarks report them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from bev_perception.arrays import Array
from bev_perception.evaluation.poses.errors import add, add_s, auc
from bev_perception.results.poses.poses import Pose

KINDS = "ADD", "ADD-S", "ADD(S)"
"""The kinds of error. ADD(S) is ADD-S for symmetric objects, and ADD for the others."""
WORSE = {f"AUC_{kind}": -0.01 for kind in KINDS} | {"accuracy": -0.01}
"""The factor that turns each metric's change, which is in percent, into a loss for the gate."""
_ACCURATE_SHARE = 0.1
"""The share of an object's diameter below which ADD(S) counts as accurate."""


class _Errors(NamedTuple):
    """The errors for one true object, in the order of KINDS, and that object's diameter."""

    add: float
    add_s: float
    by_symmetry: float
    diameter: float


class PoseScores:
    """Collects the errors of estimated poses, frame by frame."""

    def __init__(self, model_points: Mapping[str, Array]) -> None:
        """`model_points` has the points of each object, by name, at which errors are measured."""
        self._model_points = model_points
        self.frames = 0
        self.frames_without_truth = 0
        self.frames_lost = 0
        self.errors: dict[str, list[_Errors]] = defaultdict(list)
        """The errors for each true object, by class. A missed object is infinitely wrong."""
        self._extra: Counter[str] = Counter()
        """The number of estimates of each class beyond the number of its true objects."""

    def add(self, estimates: Sequence[Pose], truth: Sequence[Pose] | None) -> None:
        """Score a frame's estimates, which come best first.

        Only as many estimates of a class count as it has objects, so guessing does not pay.
        """
        if truth is None:
            self.frames_without_truth += 1
            return
        self.frames += 1
        for name in sorted({pose.object.name for pose in (*estimates, *truth)}):
            class_estimates = [pose for pose in estimates if pose.object.name == name]
            class_truth = [pose for pose in truth if pose.object.name == name]
            counted = class_estimates[: len(class_truth)]
            self._extra[name] += len(class_estimates) - len(counted)
            if class_truth:
                self.errors[name] += self._matched_errors(counted, class_truth)

    def metrics(self) -> dict[str, Any]:
        """Return the figures over all objects, over each class, and as means of the classes."""
        classes = {
            name: _figures(errors) | {"extra": self._extra[name]}
            for name, errors in sorted(self.errors.items())
        }
        means = {}
        for metric in WORSE:
            means[metric] = float(np.mean([row[metric] for row in classes.values()]))
        all_errors = list(chain.from_iterable(self.errors.values()))
        return _figures(all_errors) | {
            "extra": self._extra.total(),
            "mean_of_classes": means,
            "classes": classes,
            "frames": self.frames,
            "frames_without_truth": self.frames_without_truth,
            "frames_lost": self.frames_lost,
        }

    def _matched_errors(self, estimates: list[Pose], truth: list[Pose]) -> list[_Errors]:
        """Pair poses of one class, closest first, and return the errors for each true one."""
        rigid_object = truth[0].object
        points = self._model_points[rigid_object.name]
        diameter = rigid_object.diameter_m or 2 * rigid_object.reach

        pairs = []
        for estimate_index, estimate in enumerate(estimates):
            for true_index, true_pose in enumerate(truth):
                plain = add(points, estimate.frame_from_object, true_pose.frame_from_object)
                nearest = add_s(points, estimate.frame_from_object, true_pose.frame_from_object)
                by_symmetry = nearest if rigid_object.symmetric else plain
                errors = _Errors(plain, nearest, by_symmetry, diameter)
                pairs.append(_Pair(estimate_index, true_index, errors))

        matched = _closest_pairs(pairs)
        missed = _Errors(np.inf, np.inf, np.inf, diameter)
        return [pair.errors for pair in matched] + [missed] * (len(truth) - len(matched))


class _Pair(NamedTuple):
    """The indices of an estimate and of a true pose, and the errors if they are matched."""

    estimate: int
    truth: int
    errors: _Errors


def _closest_pairs(pairs: Sequence[_Pair]) -> list[_Pair]:
    """Return pairs by rising ADD(S), leaving out any that shares a pose with a closer one."""
    matched: list[_Pair] = []
    for pair in sorted(pairs, key=lambda pair: pair.errors.by_symmetry):
        if not any(
            pair.estimate == other.estimate or pair.truth == other.truth for other in matched
        ):
            matched.append(pair)
    return matched


def _figures(errors: Sequence[_Errors]) -> dict[str, Any]:
    """Return the mean and the AUC of each kind of error, the accuracy, and the objects' counts."""
    table = np.array(errors)
    plain, _, by_symmetry, diameters = table.T
    detected = table[np.isfinite(plain)]
    figures: dict[str, Any] = {}
    for column, kind in enumerate(KINDS):
        figures[kind] = float(detected[:, column].mean()) if len(detected) else None
        figures[f"AUC_{kind}"] = auc(table[:, column].tolist())
    is_accurate = by_symmetry < _ACCURATE_SHARE * diameters
    return figures | {
        "accuracy": float(100 * is_accurate.mean()),
        "objects": len(table),
        "missed": len(table) - len(detected),
    }
