"""The metrics of scorecards, taken together."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from bev_perception.arrays import Array
from bev_perception.errors import PerceptionError
from bev_perception.evaluation.boxes.metrics import class_scores, figures
from bev_perception.evaluation.boxes.records import distances
from bev_perception.evaluation.boxes.tally import BoxTally

_BANDS = 0, 15, 30, 50
_COUNTS = "frames", "unpaired_frames", "unpaired_truth"


class Evaluation:
    def __init__(
        self,
        tallies: Sequence[BoxTally],
        *,
        every_class: bool = False,
    ) -> None:
        """With `every_class`, one that has no true box scores zero, as in the devkit."""
        self.tallies = tallies
        self.classes, self.range = tallies[0].facts.classes, tallies[0].facts.range
        self.truth = self._joined([tally.truth for tally in tallies])
        self.detections = self._joined([tally.detections for tally in tallies])
        if not (every_class or len(self.truth)):
            raise PerceptionError(f"the ground truth has no box within {self.range:g} m")
        scored = dict(enumerate(self.classes)) if every_class else self._present(self.truth)
        self.scores = class_scores(self.truth, self.detections, scored)

    def metrics(self) -> dict[str, Any]:
        facts, present = [tally.facts for tally in self.tallies], self._present(self.truth).values()
        return {
            **figures(self.scores),
            "classes_without_truth": [name for name in self.classes if name not in present],
            "classes_left_out": sorted({name for each in facts for name in each.other_classes}),
            "range": self.range,
            "by_range": self._by_range(),
            "latency_ms": self._latency(),
            **{count: sum(getattr(each, count) for each in facts) for count in _COUNTS},
            "inputs": [each.model_dump(include={"name", "problems", *_COUNTS}) for each in facts],
        }

    def _joined(self, arrays: list[Array]) -> Array:
        if len(arrays) == 1:
            return arrays[0]
        joined, frames = np.concatenate(arrays), [tally.facts.frames for tally in self.tallies]
        joined["frame"] += np.repeat(np.cumsum(frames) - frames, [len(each) for each in arrays])
        return joined

    def _present(self, truth: Array) -> dict[int, str]:
        return {label: self.classes[label] for label in np.unique(truth["label"]).tolist()}

    def _by_range(self) -> dict[str, Any]:
        """Each band is scored as if it were the whole range, over the classes that it holds."""
        bands, both = {}, [(boxes, distances(boxes)) for boxes in (self.truth, self.detections)]
        for near, far in pairwise(_BANDS):
            truth, found = (boxes[(near <= away) & (away < far)] for boxes, away in both)
            if len(truth):
                band = figures(class_scores(truth, found, self._present(truth)))
                bands[f"{near}-{min(far, self.range):g} m"] = band | {"true_boxes": len(truth)}
        return bands

    def _latency(self) -> dict[str, float] | None:
        if not len(ms := np.concatenate([tally.latencies[:, 1] for tally in self.tallies])):
            return None
        percentiles = np.percentile(ms, [50, 90, 99, 100]).tolist()
        return dict(zip(("p50", "p90", "p99", "max"), percentiles, strict=True))
