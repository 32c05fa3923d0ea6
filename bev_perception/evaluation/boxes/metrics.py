"""mAP, NDS and the true-positive errors, as nuScenes defines them (detection_cvpr_2019)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bev_perception.arrays import Array
from bev_perception.evaluation.boxes.matching import matches, ranked

ERRORS = "ATE", "ASE", "AOE", "AVE", "AAE"
WORSE = {"mAP": -1, "NDS": -1} | {f"m{error}": 1 for error in ERRORS}
"""The direction in which each gets worse."""
MATCH_DISTANCES = 0.5, 1.0, 2.0, 4.0
ERROR_DISTANCE = 2.0
RECALLS = np.linspace(0, 1, 101)

_UNDEFINED = {"traffic_cone": ("AOE", "AVE", "AAE"), "barrier": ("AVE", "AAE")}
_FIRST_RECALL = 11
_LEAST_PRECISION = 0.1


class ClassScore:
    def __init__(self, name: str, truth: Array, detections: Array) -> None:
        self._name, self._true_boxes = name, len(truth)
        self.precisions: dict[float, Array] = {}
        """At RECALLS, for each match distance."""
        self._errors = dict.fromkeys(ERRORS, 1.0)
        detections = ranked(detections)
        all_matches = matches(truth, detections, MATCH_DISTANCES)
        for distance, partners in zip(MATCH_DISTANCES, all_matches, strict=True):
            hit = partners >= 0
            if not hit.any():
                self.precisions[distance] = np.zeros_like(RECALLS)
                continue
            hits = np.cumsum(hit)
            recall, precision = hits / len(truth), hits / np.arange(1, len(hit) + 1)
            self.precisions[distance] = np.interp(RECALLS, recall, precision, right=0)
            if distance == ERROR_DISTANCE:
                cuts = np.interp(RECALLS, recall, detections["score"], right=0)
                self._average_errors(cuts, truth[partners[hit]], detections[hit])

    def figures(self) -> dict[str, float]:
        surplus = np.array([*self.precisions.values()])[:, _FIRST_RECALL:] - _LEAST_PRECISION
        average = float(np.maximum(surplus, 0).mean() / (1 - _LEAST_PRECISION))
        undefined = _UNDEFINED.get(self._name, ())
        errors = {name: value for name, value in self._errors.items() if name not in undefined}
        return {"AP": average, **errors, "true_boxes": self._true_boxes}

    def _average_errors(self, cuts: Array, truth: Array, found: Array) -> None:
        """Over the recalls that were reached, each with the matches that score above its cut."""
        if len(cuts := np.trim_zeros(cuts, "b")[_FIRST_RECALL:]):
            for name, values in pair_errors(truth, found, self._name).items():
                means = np.interp(cuts, found["score"][::-1], _running_mean(values)[::-1])
                self._errors[name] = float(means.mean())


def class_scores(
    truth: Array, detections: Array, classes: Mapping[int, str]
) -> dict[str, ClassScore]:
    """For these labels, of SCORED_BOX records that are already within range."""
    return {
        name: ClassScore(name, *(boxes[boxes["label"] == label] for boxes in (truth, detections)))
        for label, name in classes.items()
    }


def figures(scores: Mapping[str, ClassScore]) -> dict[str, Any]:
    by_class = {name: score.figures() for name, score in scores.items()}
    means = {
        f"m{metric}": float(np.mean([c[metric] for c in by_class.values() if metric in c] or 1))
        for metric in ("AP", *ERRORS)
    }
    nds = (5 * means["mAP"] + sum(max(1 - means[f"m{error}"], 0) for error in ERRORS)) / 10
    return means | {"NDS": nds, "classes": by_class}


def pair_errors(truth: Array, found: Array, name: str = "") -> dict[str, Array]:
    shared = np.minimum(truth["size"], found["size"]).prod(axis=1)
    period = np.pi if name == "barrier" else 2 * np.pi
    return {
        "ATE": np.hypot(*(truth["center"] - found["center"])[:, :2].T),
        "ASE": 1 - shared / (truth["size"].prod(axis=1) + found["size"].prod(axis=1) - shared),
        "AOE": abs((truth["yaw"] - found["yaw"] + period / 2) % period - period / 2),
        "AVE": np.hypot(*(truth["velocity"] - found["velocity"]).T),
        "AAE": np.where(truth["attribute"], truth["attribute"] != found["attribute"], np.nan),
    }


def _running_mean(values: Array) -> Array:
    known = np.cumsum(~np.isnan(values))
    return np.nancumsum(values) / np.maximum(known, 1) if known[-1] else np.ones(len(values))
