"""mAP, NDS and the true-positive errors, as nuScenes defines them (detection_cvpr_2019)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bev_perception.arrays import Array
from bev_perception.ops.decode import BOX

SCORED_BOX = np.dtype([*BOX.descr, ("frame", np.int64), ("attribute", "U32")])
"""An unknown velocity is NaN, and an unknown attribute is empty."""
ERRORS = "ATE", "ASE", "AOE", "AVE", "AAE"

_RANGES = {"barrier": 30, "traffic_cone": 30, "bicycle": 40, "motorcycle": 40, "pedestrian": 40}
_VEHICLE_RANGE = 50
_UNDEFINED = {"traffic_cone": ("AOE", "AVE", "AAE"), "barrier": ("AVE", "AAE")}
_MATCH_DISTANCES = 0.5, 1.0, 2.0, 4.0
_ERROR_DISTANCE = 2.0
_RECALLS = np.linspace(0, 1, 101)
_FIRST_RECALL = 11
_LEAST_PRECISION = 0.1


def within_range(boxes: Array, classes: Sequence[str], limit: float = np.inf) -> Array:
    ranges = np.array([min(_RANGES.get(name, _VEHICLE_RANGE), limit) for name in classes])
    return boxes[np.hypot(*boxes["center"][:, :2].T) < ranges[boxes["label"]]]


def score(truth: Array, detections: Array, classes: dict[int, str]) -> dict[str, Any]:
    """Over these labels, of SCORED_BOX records that are already within range."""
    by_class = {
        name: _score_class(name, *(boxes[boxes["label"] == label] for boxes in (truth, detections)))
        for label, name in classes.items()
    }
    means = {
        f"m{metric}": float(np.mean([c[metric] for c in by_class.values() if metric in c] or 1))
        for metric in ("AP", *ERRORS)
    }
    nds = (5 * means["mAP"] + sum(max(1 - means[f"m{error}"], 0) for error in ERRORS)) / 10
    return means | {"NDS": nds, "classes": by_class}


def match(truth: Array, detections: Array, distance: float) -> Array:
    """For each detection in turn, the index of the nearest free true box of its frame, or -1."""
    order = np.argsort(truth["frame"], kind="stable")
    first, end = (
        np.searchsorted(truth["frame"][order], detections["frame"], s) for s in ("left", "right")
    )
    free = (truth["center"][order, :2] @ np.array([1, 1j])).tolist()
    matches = np.full(len(detections), -1)
    for index, centre in enumerate((detections["center"][:, :2] @ np.array([1, 1j])).tolist()):
        gaps = ((abs(free[box] - centre), box) for box in range(first[index], end[index]))
        gap, box = min(gaps, default=(np.inf, 0))
        if gap < distance:
            matches[index], free[box] = order[box], np.inf
    return matches


def _score_class(name: str, truth: Array, detections: Array) -> dict[str, float]:
    detections = detections[np.argsort(detections["score"], kind="stable")[::-1]]
    precisions, errors = [], dict.fromkeys(ERRORS, 1.0)
    for distance in _MATCH_DISTANCES:
        matches = match(truth, detections, distance)
        hit = matches >= 0
        if not hit.any():
            precisions.append(0.0)
            continue
        recall = np.cumsum(hit) / len(truth)
        precision = np.interp(
            _RECALLS, recall, np.cumsum(hit) / np.arange(1, len(hit) + 1), right=0
        )
        surplus = np.maximum(precision[_FIRST_RECALL:] - _LEAST_PRECISION, 0)
        precisions.append(surplus.mean() / (1 - _LEAST_PRECISION))
        cuts = np.interp(_RECALLS, recall, detections["score"], right=0)
        if distance == _ERROR_DISTANCE and len(cuts := np.trim_zeros(cuts, "b")[_FIRST_RECALL:]):
            scores = detections["score"][hit]
            for error, values in _errors(name, truth[matches[hit]], detections[hit]).items():
                errors[error] = float(
                    np.interp(cuts, scores[::-1], _running_mean(values)[::-1]).mean()
                )
    defined = {
        error: value for error, value in errors.items() if error not in _UNDEFINED.get(name, ())
    }
    return {"AP": float(np.mean(precisions)), **defined, "true_boxes": len(truth)}


def _errors(name: str, truth: Array, found: Array) -> dict[str, Array]:
    shared = np.minimum(truth["size"], found["size"]).prod(axis=1)
    period = np.pi if name == "barrier" else 2 * np.pi
    return {
        "ATE": np.hypot(*(truth["center"] - found["center"])[:, :2].T),
        "ASE": 1 - shared / (truth["size"].prod(axis=1) + found["size"].prod(axis=1) - shared),
        "AOE": abs((truth["yaw"] - found["yaw"] + period / 2) % period - period / 2),
        "AVE": np.hypot(*(truth["velocity"] - found["velocity"]).T),
        "AAE": np.where(truth["attribute"] == "", np.nan, truth["attribute"] != found["attribute"]),
    }


def _running_mean(values: Array) -> Array:
    known = np.cumsum(~np.isnan(values))
    return (
        np.nancumsum(values, dtype=float) / np.maximum(known, 1)
        if known[-1]
        else np.ones(len(values))
    )
