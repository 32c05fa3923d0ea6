"""Collects the true and detected boxes of frames, and scores them together."""

from typing import Any

import numpy as np

from bev_perception.arrays import Array
from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.detections import MOVING_SPEED, Detections
from bev_perception.errors import PerceptionError
from bev_perception.evaluation.metrics import ERRORS, SCORED_BOX, score, within_range
from bev_perception.ops.decode import BOX

SCORE_FLOOR = 0.1
"""Detect down to this score, as the original does for nuScenes."""


class Scorecard:
    def __init__(self, config: BevDetConfig) -> None:
        self.classes, self._range = list(config.classes), config.grid.radius
        self._frames: list[tuple[Array, Array]] = []
        self.unpaired_frames = self.unpaired_truth = 0

    def add(self, truth: Detections | None, detections: Detections) -> None:
        if truth is None:
            self.unpaired_frames += 1
        else:
            self._frames.append((self._records(truth), self._records(detections)))

    def boxes(self) -> tuple[Array, Array]:
        """All true and all detected boxes within range."""
        if not self._frames:
            raise PerceptionError(
                "no frame has ground truth within 50 ms and in a frame that TF knows"
            )
        truth, detections = map(np.concatenate, zip(*self._frames, strict=True))
        return truth, detections

    def metrics(self) -> dict[str, Any]:
        truth, detections = self.boxes()
        present = {label: self.classes[label] for label in np.unique(truth["label"])}
        if not present:
            raise PerceptionError(f"the ground truth has no box within {self._range:g} m")
        return score(truth, detections, present) | {
            "classes_without_truth": [
                name for name in self.classes if name not in present.values()
            ],
            "range": self._range,
            "frames": len(self._frames),
            "unpaired_frames": self.unpaired_frames,
            "unpaired_truth": self.unpaired_truth,
        }

    def _records(self, detections: Detections) -> Array:
        records = np.zeros(len(detections), SCORED_BOX)
        records[list(BOX.names or ())] = detections.array
        records["frame"] = len(self._frames)
        if not detections.velocity_known:
            records["velocity"] = np.nan
        # Messages carry no attribute, so whether a box moves stands in for it.
        speed = np.hypot(*records["velocity"].T)
        records["attribute"] = np.select(
            [speed > MOVING_SPEED, speed >= 0], ["moving", "still"], ""
        )
        return within_range(records, self.classes, self._range)


def summary(metrics: dict[str, Any]) -> str:
    columns = "AP", *ERRORS
    rows = metrics["classes"] | {"mean": {column: metrics[f"m{column}"] for column in columns}}
    lines = [" " * 20 + "".join(f"{column:>7}" for column in columns)]
    for name, row in rows.items():
        lines.append(
            f"{name:20}" + "".join(f"{row[c]:7.3f}" if c in row else "      -" for c in columns)
        )
    lines.append(
        f"mAP {metrics['mAP']:.3f}, NDS {metrics['NDS']:.3f}, "
        f"velocity error {metrics['mAVE']:.2f} m/s, "
        f"over {metrics['frames']} frames and within {metrics['range']:g} m"
    )
    if metrics["classes_without_truth"]:
        lines.append(f"Left out, having no true box: {', '.join(metrics['classes_without_truth'])}")
    if metrics["unpaired_frames"] or metrics["unpaired_truth"]:
        lines.append(
            f"Unpaired: {metrics['unpaired_frames']} frames of images, "
            f"{metrics['unpaired_truth']} of truth"
        )
    return "\n".join(lines)
