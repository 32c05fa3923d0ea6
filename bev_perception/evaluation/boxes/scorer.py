"""Replays a bag against its ground truth."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from bev_perception.arrays import Array
from bev_perception.bags.reader import Bag
from bev_perception.bevdet.config import BevDetConfig, read_config
from bev_perception.bevdet.detector import Detector
from bev_perception.bevdet.settings import BevDetSettings
from bev_perception.datasets.nuscenes.submission import Submission
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.errors import PerceptionError
from bev_perception.evaluation.boxes.records import records, within_range
from bev_perception.evaluation.boxes.scorecard import Facts, Picture, Scorecard
from bev_perception.evaluation.boxes.worst_frames import WORST_FRAMES, draw_mistakes, mistakes
from bev_perception.evaluation.runtime import describe_runtime
from bev_perception.messages.kinds import TRUTH_NAMESPACE
from bev_perception.recordings.box_truth import BoxTruth
from bev_perception.replay.loop import Replay, Result
from bev_perception.sensors.frame import Frame
from bev_perception.sensors.stamps import SECOND

SCORE_FLOOR = 0.1
"""Detect down to this score, as the original does for nuScenes."""
_HELD_FRAMES = 16
_load_detector = lru_cache(maxsize=1)(Detector.load)


@dataclass(frozen=True)
class BagJob:
    path: Path
    settings: BevDetSettings
    truth_namespace: str = TRUTH_NAMESPACE
    start_offset: float = 0


def current_runtime(settings: BevDetSettings, cameras: int) -> dict[str, str]:
    """Describe what such a rig's detector runs on. Only loading it shows what `auto` chooses."""
    return describe_runtime(_load_detector(settings.model, cameras, settings.engine).engine)


def score_bag(job: BagJob, on_result: Callable[[Result], None] = lambda _: None) -> Scorecard:
    config = read_config(ModelFolder(job.settings.model))
    with Bag(job.path, job.start_offset) as bag:
        truth, submission = (
            BoxTruth(bag, list(config.classes), job.truth_namespace),
            Submission(bag),
        )
        changes = {"score_threshold": SCORE_FLOOR, "output_frame": submission.frame_id}
        replay = Replay(bag, job.settings.model_copy(update=changes), truth, _load_detector)
        paired, timings = _PairedFrames(config, truth.names_attributes), []
        with closing(iter(replay)) as results:
            for result in tqdm(results, "Detecting", len(replay), leave=False, unit="frame"):
                timings.append((result.frame.stamp_ns / SECOND, 1000 * result.seconds))
                if result.truth is not None:
                    paired.add(result)
                    submission.add(result.detections)
                on_result(result)
    if not paired.truth:
        raise PerceptionError(
            f"{bag}: no frame has ground truth within 50 ms and in a frame that TF knows"
        )
    facts = Facts(
        name=str(bag),
        classes=list(config.classes),
        range=config.grid.radius,
        frames=len(paired.truth),
        unpaired_frames=len(timings) - len(paired.truth),
        unpaired_truth=truth.instants - len(paired.truth),
        other_classes=truth.other_classes,
        problems=bag.notes + replay.problems,
        pictures=paired.pictures(),
        submission=submission.results,
        cameras=replay.cameras,
        runtime=current_runtime(job.settings, replay.cameras),
    )
    latencies = np.subtract(timings, [timings[0][0], 0])
    return Scorecard(facts, np.concatenate(paired.truth), np.concatenate(paired.found), latencies)


class _Candidate(NamedTuple):
    counts: Array
    number: int
    frame: Frame


class _PairedFrames:
    """Keeps the boxes of every frame, and the images of only the worst."""

    def __init__(self, config: BevDetConfig, named_attributes: bool) -> None:
        self._classes, self._range = list(config.classes), config.grid.radius
        self._named_attributes = named_attributes
        self.truth: list[Array] = []
        self.found: list[Array] = []
        self._unjudged: list[Frame] = []
        self._worst: list[_Candidate] = []

    def add(self, result: Result) -> None:
        assert result.truth is not None
        index = len(self.truth)
        for kept, boxes in ((self.truth, result.truth), (self.found, result.in_base)):
            scored = records(boxes, index, named_attributes=self._named_attributes)
            kept.append(within_range(scored, self._classes, self._range))
        self._unjudged.append(result.frame)
        if len(self._unjudged) == _HELD_FRAMES:  # Matching many at once costs little more than one.
            self._judge()

    def pictures(self) -> list[Picture]:
        self._judge()
        return [
            draw_mistakes(
                frame.stamp_ns,
                counts,
                (self.truth[i], self.found[i]),
                self._classes,
                self._range,
                frame,
            )
            for counts, i, frame in self._worst
            if counts.any()
        ]

    def _judge(self) -> None:
        if indices := range(len(self.truth) - len(self._unjudged), len(self.truth)):
            truth, found = (
                np.concatenate(each[indices.start :]) for each in (self.truth, self.found)
            )
            self._worst += map(_Candidate, mistakes(truth, found, indices), indices, self._unjudged)
            self._worst = sorted(self._worst, key=lambda each: -each.counts.sum())[:WORST_FRAMES]
            self._unjudged = []
