"""The box metrics of several inputs, taken together."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from bev_perception.arrays import Array
from bev_perception.errors import PerceptionError
from bev_perception.evaluation.boxes.metrics import class_scores, figures
from bev_perception.evaluation.boxes.records import distances
from bev_perception.evaluation.boxes.tally import BoxTally

_BAND_EDGES = 0, 15, 30, 50
"""The distances in metres that bound the bands of `by_range`."""
_FRAME_COUNTS = "frames", "unpaired_frames", "unpaired_truth"
"""The facts that the metrics give for each input, and also as sums."""
_LATENCY_PERCENTILES = {"p50": 50, "p90": 90, "p99": 99, "max": 100}


class Evaluation:
    """Scores the boxes of several tallies as if they were one recording."""

    def __init__(self, tallies: Sequence[BoxTally], *, every_class: bool = False) -> None:
        """A class with no true box is left out, or with `every_class` scores 0 as in the devkit."""
        self.tallies = tallies
        self.classes = tallies[0].facts.classes
        self.range = tallies[0].facts.range
        self.truth = self._joined([tally.truth for tally in tallies])
        self.detections = self._joined([tally.detections for tally in tallies])
        if every_class:
            scored_classes = dict(enumerate(self.classes))
        elif len(self.truth):
            scored_classes = self._classes_in(self.truth)
        else:
            raise PerceptionError(f"the ground truth has no box within {self.range:g} m")
        self.scores = class_scores(self.truth, self.detections, scored_classes)

    def metrics(self) -> dict[str, Any]:
        """Return the figures of metrics.json."""
        inputs = [tally.facts for tally in self.tallies]
        classes_with_truth = self._classes_in(self.truth).values()
        classes_left_out: set[str] = set()
        for facts in inputs:
            classes_left_out.update(facts.other_classes)
        totals = {count: sum(getattr(facts, count) for facts in inputs) for count in _FRAME_COUNTS}
        listed_facts = {"name", "problems", *_FRAME_COUNTS}
        return {
            **figures(self.scores),
            "classes_without_truth": [
                name for name in self.classes if name not in classes_with_truth
            ],
            "classes_left_out": sorted(classes_left_out),
            "range": self.range,
            "by_range": self._figures_by_range(),
            "latency_ms": self._latency_percentiles(),
            **totals,
            "inputs": [facts.model_dump(include=listed_facts) for facts in inputs],
        }

    def _joined(self, boxes_by_tally: list[Array]) -> Array:
        """Return the boxes of all tallies as one array, with their frames numbered throughout."""
        if len(boxes_by_tally) == 1:
            return boxes_by_tally[0]
        frame_counts = [tally.facts.frames for tally in self.tallies]
        first_frames = np.cumsum(frame_counts) - frame_counts
        box_counts = [len(boxes) for boxes in boxes_by_tally]
        joined = np.concatenate(boxes_by_tally)
        joined["frame"] += np.repeat(first_frames, box_counts)
        return joined

    def _classes_in(self, boxes: Array) -> dict[int, str]:
        """Return the name of each label that occurs among the boxes."""
        return {label: self.classes[label] for label in np.unique(boxes["label"]).tolist()}

    def _figures_by_range(self) -> dict[str, Any]:
        """Score each band of distance as if it were the whole range, over the classes in it."""
        true_distances = distances(self.truth)
        detected_distances = distances(self.detections)
        bands = {}
        for near, far in pairwise(_BAND_EDGES):
            truth = self.truth[(near <= true_distances) & (true_distances < far)]
            if not len(truth):
                continue
            detections = self.detections[(near <= detected_distances) & (detected_distances < far)]
            scores = class_scores(truth, detections, self._classes_in(truth))
            name = f"{near}-{min(far, self.range):g} m"
            bands[name] = figures(scores) | {"true_boxes": len(truth)}
        return bands

    def _latency_percentiles(self) -> dict[str, float] | None:
        latencies_ms = np.concatenate([tally.latencies[:, 1] for tally in self.tallies])
        if not len(latencies_ms):
            return None
        percentiles = np.percentile(latencies_ms, list(_LATENCY_PERCENTILES.values()))
        return dict(zip(_LATENCY_PERCENTILES, percentiles.tolist(), strict=True))
