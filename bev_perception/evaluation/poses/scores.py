"""Pose errors over many frames, as the LineMOD and YCB-Video benchmarks report them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from bev_perception.arrays import Array
from bev_perception.evaluation.poses.errors import add, add_s, auc
from bev_perception.results.poses.poses import Pose

KINDS = "ADD", "ADD-S", "ADD(S)"
"""The last is ADD-S for symmetric objects, and ADD for the others."""
WORSE = {f"AUC_{kind}": -0.01 for kind in KINDS} | {"accuracy": -0.01}
"""For the gate. They are percentages."""


class _Errors(NamedTuple):
    add: float
    add_s: float
    by_symmetry: float
    diameter: float


class PoseScores:
    def __init__(self, model_points: Mapping[str, Array]) -> None:
        self._points = model_points
        self.frames = self.frames_without_truth = self.frames_lost = 0
        self.errors: dict[str, list[_Errors]] = defaultdict(list)
        """By class, one for each true object. A missed one is infinitely wrong."""
        self._extra: Counter[str] = Counter()

    def add(self, found: Sequence[Pose], truth: Sequence[Pose] | None) -> None:
        """Only as many poses of a class count as it has objects, so guessing does not pay."""
        if truth is None:
            self.frames_without_truth += 1
            return
        self.frames += 1
        for name in {pose.object.name for pose in (*found, *truth)}:
            ours, true = ([p for p in poses if p.object.name == name] for poses in (found, truth))
            self._extra[name] += len(ours[len(true) :])
            if true:
                self.errors[name] += self._matched(ours[: len(true)], true)

    def _matched(self, ours: list[Pose], true: list[Pose]) -> list[_Errors]:
        """The closest pair first."""
        kind, pairs = true[0].object, {}
        points, diameter = self._points[kind.name], kind.diameter_m or 2 * kind.reach
        for (i, a), (j, b) in product(enumerate(ours), enumerate(true)):
            both = [
                error(points, a.frame_from_object, b.frame_from_object) for error in (add, add_s)
            ]
            pairs[i, j] = _Errors(both[0], both[1], both[kind.symmetric], diameter)
        taken: dict[int, int] = {}
        for i, j in sorted(pairs, key=lambda pair: pairs[pair].by_symmetry):
            if i not in taken and j not in taken.values():
                taken[i] = j
        missed = [_Errors(np.inf, np.inf, np.inf, diameter)] * (len(true) - len(taken))
        return [pairs[pair] for pair in taken.items()] + missed

    def metrics(self) -> dict[str, Any]:
        classes = {
            name: _figures(errors) | {"extra": self._extra[name]}
            for name, errors in sorted(self.errors.items())
        }
        means = {key: float(np.mean([row[key] for row in classes.values()])) for key in WORSE}
        return _figures([each for errors in self.errors.values() for each in errors]) | {
            "extra": self._extra.total(),
            "mean_of_classes": means,
            "classes": classes,
            "frames": self.frames,
            "frames_without_truth": self.frames_without_truth,
            "frames_lost": self.frames_lost,
        }


def _figures(errors: Sequence[_Errors]) -> dict[str, Any]:
    table = np.array(errors)
    found = table[np.isfinite(table[:, 0])]
    figures: dict[str, Any] = {}
    for column, kind in enumerate(KINDS):
        figures[kind] = float(found[:, column].mean()) if len(found) else None
        figures[f"AUC_{kind}"] = auc(table[:, column].tolist())
    accuracy = float(100 * (table[:, 2] < 0.1 * table[:, 3]).mean())
    return figures | {
        "accuracy": accuracy,
        "objects": len(table),
        "missed": len(table) - len(found),
    }
