"""Scores the 2D boxes that a model finds in bags. Masks are not scored."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np

from bev_perception.arrays import Array
from bev_perception.errors import PerceptionError
from bev_perception.evaluation.instances.precision import (
    IOU_THRESHOLDS,
    average_precisions,
    match_boxes,
)
from bev_perception.recordings.instance_truth import InstanceTruth
from bev_perception.recordings.recording import BagRecording, Recording
from bev_perception.results.instances.instances import Instance, Instances
from bev_perception.results.instances.outputs import InstanceResult
from bev_perception.seam.scorer import Report, Scorecard, Scorer, Tally

_SCORE_FLOOR = 0.05
"""The score down to which instances are detected, as in the originals' evaluations on COCO."""
_COLUMNS = "AP", "AP50", "AP75"
_MATCHED = np.dtype([("label", np.int32), ("score", float), ("hits", bool, len(IOU_THRESHOLDS))])
"""A found box, and at each threshold whether it took a true one."""


class InstanceScorer(Scorer[InstanceResult]):
    """The scorer that matches the boxes of each image, and ranks them over all recordings."""

    worse = MappingProxyType({f"m{column}": -1 for column in _COLUMNS})
    settings_changes = MappingProxyType({"score_threshold": _SCORE_FLOOR})

    def __init__(self, classes: Sequence[str]) -> None:
        self._classes = classes

    def truth(self, recording: Recording[Any], namespace: str) -> InstanceTruth:
        assert isinstance(recording, BagRecording)
        return InstanceTruth(recording, namespace)

    def tally(
        self, truth: InstanceTruth, results: Iterable[tuple[InstanceResult, list[Instance] | None]]
    ) -> Tally:
        matched = []
        true_boxes: Counter[str] = Counter()
        unlabelled = 0
        for result, labels in results:
            if labels is None:
                unlabelled += 1
                continue
            true_boxes.update(instance.label for instance in labels)
            matched.append(self._match(result.instances, labels))
        if not matched:
            raise PerceptionError(f"{truth.recording.name}: no image has ground truth within 1 ms")
        facts = {
            "true_boxes": dict(true_boxes),
            "frames": len(matched),
            "unpaired_frames": unlabelled,
            "unpaired_truth": truth.images - len(matched),
        }
        return Tally(facts, {"matched": np.concatenate(matched)})

    def report(self, cards: Sequence[Scorecard], folder: Path) -> Report:
        matched = np.concatenate([card.tally.arrays["matched"] for card in cards])
        true_boxes: Counter[str] = Counter()
        for card in cards:
            true_boxes.update(card.tally.facts["true_boxes"])
        classes = {
            name: _figures(matched[matched["label"] == label], true_boxes[name])
            for label, name in enumerate(self._classes)
            if true_boxes[name]
        }
        left_out = sorted(true_boxes.keys() - classes.keys())
        if not classes:
            named = f", only of {', '.join(left_out)}" if left_out else ""
            raise PerceptionError(f"the ground truth has no box of the model's classes{named}")

        metrics: dict[str, Any] = {"classes": classes, "classes_left_out": left_out}
        for column in _COLUMNS:
            metrics[f"m{column}"] = float(np.mean([row[column] for row in classes.values()]))
        for count in ("frames", "unpaired_frames", "unpaired_truth"):
            metrics[count] = sum(card.tally.facts[count] for card in cards)
        return Report(metrics, _summary(metrics), list(_caveats(metrics)))

    def _match(self, found: Instances, labels: list[Instance]) -> Array:
        matched = np.zeros(len(found), _MATCHED)
        matched["score"] = found.array[:, 4]
        matched["label"] = found.array[:, 5]
        for label in np.unique(matched["label"]).tolist():
            of_class = matched["label"] == label
            truth = [true.box for true in labels if true.label == self._classes[label]]
            boxes = found.array[of_class, :4].astype(float)
            matched["hits"][of_class] = match_boxes(boxes, np.array(truth))
        return matched


def _figures(matched: Array, true_boxes: int) -> dict[str, float]:
    precisions = average_precisions(matched["score"], matched["hits"], true_boxes).tolist()
    return {
        "AP": float(np.mean(precisions)),
        "AP50": precisions[0],
        "AP75": precisions[5],
        "true_boxes": true_boxes,
    }


def _summary(metrics: dict[str, Any]) -> str:
    means = {column: metrics[f"m{column}"] for column in _COLUMNS}
    lines = [" " * 24 + "".join(f"{column:>7}" for column in _COLUMNS)]
    for name, row in [*metrics["classes"].items(), ("mean", means)]:
        lines.append(f"{name:24}" + "".join(f"{row[column]:7.3f}" for column in _COLUMNS))
    lines.append(f"mAP {metrics['mAP']:.3f} of the 2D boxes in {metrics['frames']} images")
    return "\n".join(lines)


def _caveats(metrics: dict[str, Any]) -> Iterator[str]:
    if names := metrics["classes_left_out"]:
        yield f"Left out, as the model lacks them: {', '.join(names)}"
    if metrics["unpaired_frames"] or metrics["unpaired_truth"]:
        yield (
            f"Unpaired, and not scored: {metrics['unpaired_frames']} images, "
            f"and the labels of {metrics['unpaired_truth']}"
        )
