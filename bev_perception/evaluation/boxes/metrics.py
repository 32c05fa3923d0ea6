"""mAP, NDS and the true-positive errors, as nuScenes defines them (detection_cvpr_2019)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bev_perception.arrays import Array
from bev_perception.evaluation.boxes.matching import matches, ranked

ERRORS = "ATE", "ASE", "AOE", "AVE", "AAE"
"""The average errors of translation, scale, orientation, velocity and attribute."""
WORSE = {"mAP": -1, "NDS": -1} | {f"m{error}": 1 for error in ERRORS}
"""The direction in which each metric gets worse."""
MATCH_DISTANCES = 0.5, 1.0, 2.0, 4.0
"""The distances in metres between centres, over which AP is averaged."""
ERROR_DISTANCE = 2.0
"""The match distance at which the errors are measured."""
RECALLS = np.linspace(0, 1, 101)
"""The recalls at which precision and errors are sampled."""

_UNDEFINED_ERRORS = {"traffic_cone": ("AOE", "AVE", "AAE"), "barrier": ("AVE", "AAE")}
_FIRST_RECALL = 11
"""The index of the first recall that counts, which is the first above 10 %."""
_LEAST_PRECISION = 0.1
_WORST_ERROR = 1.0
"""The value of an error that cannot be measured."""
_MAP_WEIGHT = 5
"""The weight of mAP in NDS, where each error has a weight of one."""


class ClassScore:
    """The precision curves and true-positive errors of one class."""

    def __init__(self, name: str, truth: Array, detections: Array) -> None:
        self._name = name
        self._true_boxes = len(truth)
        self.precisions: dict[float, Array] = {}
        """The precision at each of RECALLS, for each match distance."""
        self._errors = dict.fromkeys(ERRORS, _WORST_ERROR)
        detections = ranked(detections)
        all_partners = matches(truth, detections, MATCH_DISTANCES)
        for distance, partners in zip(MATCH_DISTANCES, all_partners, strict=True):
            is_hit = partners >= 0
            if not is_hit.any():
                self.precisions[distance] = np.zeros_like(RECALLS)
                continue
            hits_so_far = np.cumsum(is_hit)
            recall = hits_so_far / len(truth)
            precision = hits_so_far / np.arange(1, len(is_hit) + 1)
            self.precisions[distance] = np.interp(RECALLS, recall, precision, right=0)
            if distance == ERROR_DISTANCE:
                thresholds = np.interp(RECALLS, recall, detections["score"], right=0)
                self._average_errors(thresholds, truth[partners[is_hit]], detections[is_hit])

    def figures(self) -> dict[str, float]:
        """Return the class's AP, the errors that are defined for it, and its true boxes' count."""
        precisions = np.array(list(self.precisions.values()))[:, _FIRST_RECALL:]
        surplus = np.maximum(precisions - _LEAST_PRECISION, 0)
        average_precision = float(surplus.mean() / (1 - _LEAST_PRECISION))
        undefined = _UNDEFINED_ERRORS.get(self._name, ())
        errors = {name: value for name, value in self._errors.items() if name not in undefined}
        return {"AP": average_precision, **errors, "true_boxes": self._true_boxes}

    def _average_errors(self, thresholds: Array, truth: Array, detections: Array) -> None:
        """Average each error of matched pairs over the recalls that were reached.

        `thresholds` has the score at which each recall is reached, or zero. The error at a recall
        is the mean over the pairs that score above its threshold.
        """
        thresholds = np.trim_zeros(thresholds, "b")[_FIRST_RECALL:]
        if not len(thresholds):
            return
        rising_scores = detections["score"][::-1]
        for name, errors in pair_errors(truth, detections, self._name).items():
            means = np.interp(thresholds, rising_scores, _running_mean(errors)[::-1])
            self._errors[name] = float(means.mean())


def class_scores(
    truth: Array, detections: Array, classes: Mapping[int, str]
) -> dict[str, ClassScore]:
    """Score each of the classes, which are given by label, and return the scores by name.

    The boxes are SCORED_BOX records that are already within range.
    """
    scores = {}
    for label, name in classes.items():
        class_truth = truth[truth["label"] == label]
        class_detections = detections[detections["label"] == label]
        scores[name] = ClassScore(name, class_truth, class_detections)
    return scores


def figures(scores: Mapping[str, ClassScore]) -> dict[str, Any]:
    """Return mAP, the mean errors and NDS, and under "classes" the figures of each class."""
    by_class = {name: score.figures() for name, score in scores.items()}
    means = {}
    for metric in ("AP", *ERRORS):
        values = [row[metric] for row in by_class.values() if metric in row]
        means[f"m{metric}"] = float(np.mean(values)) if values else _WORST_ERROR
    error_scores = sum(max(1 - means[f"m{error}"], 0) for error in ERRORS)
    nds = (_MAP_WEIGHT * means["mAP"] + error_scores) / (_MAP_WEIGHT + len(ERRORS))
    return means | {"NDS": nds, "classes": by_class}


def pair_errors(truth: Array, detections: Array, class_name: str = "") -> dict[str, Array]:
    """Return each of ERRORS for every pair of a true box and its detection, or NaN if unknown."""
    offsets = (truth["center"] - detections["center"])[:, :2]
    # The boxes are compared as if their centres and yaws were the same.
    intersection = np.minimum(truth["size"], detections["size"]).prod(axis=1)
    union = truth["size"].prod(axis=1) + detections["size"].prod(axis=1) - intersection
    period = np.pi if class_name == "barrier" else 2 * np.pi  # A barrier has no front.
    yaw_offsets = (truth["yaw"] - detections["yaw"] + period / 2) % period - period / 2
    velocity_offsets = truth["velocity"] - detections["velocity"]
    has_wrong_attribute = truth["attribute"] != detections["attribute"]
    return {
        "ATE": np.hypot(*offsets.T),
        "ASE": 1 - intersection / union,
        "AOE": abs(yaw_offsets),
        "AVE": np.hypot(*velocity_offsets.T),
        "AAE": np.where(truth["attribute"], has_wrong_attribute, np.nan),
    }


def _running_mean(errors: Array) -> Array:
    """Return the mean of the known errors up to each place, or the worst if none is known."""
    known_so_far = np.cumsum(~np.isnan(errors))
    if not known_so_far[-1]:
        return np.full(len(errors), _WORST_ERROR)
    return np.nancumsum(errors) / np.maximum(known_so_far, 1)
