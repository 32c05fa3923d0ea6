"""Scores the boxes that a model finds in bags."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from bev_perception.arrays import Array
from bev_perception.datasets.nuscenes.submission import (
    SUBMISSION_FILE,
    Submission,
    write_submission,
)
from bev_perception.errors import PerceptionError
from bev_perception.evaluation.boxes.evaluation import Evaluation
from bev_perception.evaluation.boxes.metrics import WORSE
from bev_perception.evaluation.boxes.records import records, within_range
from bev_perception.evaluation.boxes.report import box_report
from bev_perception.evaluation.boxes.tally import BoxTally, Facts, Picture
from bev_perception.evaluation.boxes.worst_frames import WORST_FRAMES, draw_mistakes, mistakes
from bev_perception.recordings.box_truth import BoxTruth
from bev_perception.recordings.recording import Recording
from bev_perception.recordings.rig import RigRecording
from bev_perception.results.boxes.detections import Detections
from bev_perception.results.boxes.outputs import BoxResult
from bev_perception.seam.scorer import Report, Scorecard, Scorer, Tally
from bev_perception.sensors.frame import Frame
from bev_perception.sensors.stamps import SECOND

_SCORE_FLOOR = 0.1
"""The score down to which boxes are detected, as in the original's evaluation on nuScenes."""
_HELD_FRAMES = 16
"""The frames that are matched at once, since many cost little more than one."""


class BoxScorer(Scorer[BoxResult]):
    """The scorer that gives the metrics of nuScenes, and a submission for converted bags."""

    worse = WORSE
    settings_changes = MappingProxyType({"score_threshold": _SCORE_FLOOR})

    def __init__(self, classes: list[str], radius: float) -> None:
        """Only boxes of these classes count, and only within `radius` metres."""
        self._classes = classes
        self._radius = radius

    def truth(self, recording: Recording[Any], namespace: str) -> BoxTruth:
        """Read the labels, and ask for boxes in the frame that a submission needs, if any."""
        assert isinstance(recording, RigRecording)
        truth = BoxTruth(recording, self._classes, namespace)
        self._submission = Submission(recording.source)
        recording.assembler.placement.output_frame = self._submission.frame_id
        return truth

    def tally(
        self, truth: BoxTruth, results: Iterable[tuple[BoxResult, Detections | None]]
    ) -> Tally:
        paired = _PairedFrames(self._classes, self._radius, truth.names_attributes)
        timings = []
        for result, labels in results:
            timings.append((result.frame.stamp_ns / SECOND, 1000 * result.seconds))
            if labels is not None:
                paired.add(result, labels)
                self._submission.add(result.detections)
        name = truth.recording.name
        frames = len(paired.truth)
        if not frames:
            raise PerceptionError(
                f"{name}: no frame has ground truth within 50 ms and in a frame that TF knows"
            )
        facts = Facts(
            name=name,
            classes=self._classes,
            range=self._radius,
            frames=frames,
            unpaired_frames=len(timings) - frames,
            unpaired_truth=truth.instants - frames,
            other_classes=truth.other_classes,
            pictures=paired.draw_worst(),
            submission=self._submission.results,
        )
        latencies = np.array(timings)
        latencies[:, 0] -= latencies[0, 0]
        boxes = np.concatenate(paired.truth), np.concatenate(paired.found)
        return BoxTally(facts, *boxes, latencies).to_tally()

    def report(self, cards: Sequence[Scorecard], folder: Path) -> Report | None:
        """Return None for the test split of nuScenes, which has no labels."""
        tallies = [BoxTally.of(card) for card in cards]
        samples: dict[str, str] = {}
        for tally in tallies:
            samples |= tally.facts.submission
        if samples:
            write_submission(folder / SUBMISSION_FILE, samples)
            print(f"Wrote {folder / SUBMISSION_FILE} with {len(samples)} samples")
            if not any(len(tally.truth) for tally in tallies):
                return None
        return box_report(Evaluation(tallies))


class _Candidate(NamedTuple):
    """A frame that may be among the worst."""

    counts: Array
    """Its missed boxes and its false ones."""
    number: int
    frame: Frame


class _PairedFrames:
    """The boxes of every frame that has labels, and the images of only the worst."""

    def __init__(self, classes: list[str], radius: float, named_attributes: bool) -> None:
        self._classes = classes
        self._radius = radius
        self._named_attributes = named_attributes
        self.truth: list[Array] = []
        self.found: list[Array] = []
        self._unjudged: list[Frame] = []
        self._worst: list[_Candidate] = []

    def add(self, result: BoxResult, labels: Detections) -> None:
        number = len(self.truth)
        self.truth.append(self._scored(labels, number))
        self.found.append(self._scored(result.in_base, number))
        self._unjudged.append(result.frame)
        if len(self._unjudged) == _HELD_FRAMES:
            self._keep_worst()

    def draw_worst(self) -> list[Picture]:
        self._keep_worst()
        pictures = []
        for counts, number, frame in self._worst:
            if counts.any():
                boxes = self.truth[number], self.found[number]
                pictures.append(
                    draw_mistakes(frame.stamp_ns, counts, boxes, self._classes, self._radius, frame)
                )
        return pictures

    def _scored(self, boxes: Detections, number: int) -> Array:
        scored = records(boxes, number, named_attributes=self._named_attributes)
        return within_range(scored, self._classes, self._radius)

    def _keep_worst(self) -> None:
        if not self._unjudged:
            return
        first = len(self.truth) - len(self._unjudged)
        numbers = range(first, len(self.truth))
        truth = np.concatenate(self.truth[first:])
        found = np.concatenate(self.found[first:])
        self._worst += map(_Candidate, mistakes(truth, found, numbers), numbers, self._unjudged)
        self._worst.sort(key=lambda candidate: -candidate.counts.sum())
        del self._worst[WORST_FRAMES:]
        self._unjudged = []
