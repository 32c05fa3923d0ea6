"""Runs a bag through the same rig and pipeline as the live node, dropping nothing for speed."""

import logging
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from functools import partial
from itertools import repeat
from typing import NamedTuple

from bev_perception.bags.reader import Bag
from bev_perception.bevdet.detector import Detector
from bev_perception.bevdet.pipeline import Inferred, Pipeline, Prepared
from bev_perception.bevdet.settings import BevDetSettings
from bev_perception.overlap import interleaved, on_a_thread
from bev_perception.recordings.box_truth import BoxTruth
from bev_perception.recordings.faults import final_problems
from bev_perception.recordings.rig import RigRecording
from bev_perception.replay.banks import in_turns
from bev_perception.replay.producer import in_a_process
from bev_perception.results.boxes.detections import Detections
from bev_perception.sensors.frame import Frame
from bev_perception.sensors.ledger import Ledger
from bev_perception.sensors.topics import CameraTopics

logger = logging.getLogger(__name__)
_Pair = tuple[Frame, Detections | None]
_Collected = tuple[Inferred, Detections | None]


class Result(NamedTuple):
    frame: Frame
    in_base: Detections
    detections: Detections
    """In the output frame."""
    seconds: float
    """That decoding, inference and tracking took, without the waits between them."""
    truth: Detections | None
    """In the base frame."""


class Replay:
    """Iterate once for the result of every frame. Reading, decoding and inference overlap."""

    def __init__(
        self,
        bag: Bag,
        settings: BevDetSettings,
        truth: BoxTruth | None = None,
        load: Callable[[str, int, str], Detector] = Detector.load,
    ) -> None:
        self._bag, self._settings, self._truth, self._load = bag, settings, truth, load
        self._frames = RigRecording(bag, settings)
        self.cameras = len(self._frames.cameras)
        self.rate = bag.rate(self._frames.cameras[0].image)
        self.problems: list[str] = []
        """Once it has ended."""
        logger.info("Cameras: %s", ", ".join(camera.image for camera in self._frames.cameras))

    def __len__(self) -> int:
        """An estimate, for progress."""
        return self._frames.expected

    def __iter__(self) -> Generator[Result, None, None]:
        """Close it before the bag, if it has not ended."""
        settings, cameras = self._settings, self._frames.cameras
        ledger = Ledger(len(cameras))  # The reading process keeps the rig's own.
        with ExitStack() as stages:
            read = partial(_read, self._bag, settings, cameras, self._truth)
            pairs = self._pairs(stages.enter_context(in_a_process(read)))
            # A bag at fault should not first wait for an engine to build.
            self._require_a_frame()
            detector = self._load(settings.model, len(cameras), settings.engine)
            detector.history.clear()
            pipeline = Pipeline(detector, ledger, cameras, settings)
            decoded = in_turns(self._bag, ledger, pipeline.prepare, pairs)
            if not detector.engine.gpu:  # Threads would only keep a GPU waiting for the GIL.
                decoded = stages.enter_context(closing(on_a_thread(decoded)))

            def launch(pair: tuple[Prepared, Detections | None]) -> Callable[[], _Collected]:
                collect = pipeline.launch(pair[0], settings.score_threshold)
                return lambda: (collect(), pair[1])

            for inferred, truth in interleaved(launch, decoded):
                yield Result(*pipeline.finish(inferred), truth)
        problems = final_problems(self._bag, ledger, self.problems)
        for problem in problems:
            logger.warning(problem)
        self.problems = problems

    def _require_a_frame(self) -> None:
        """Look for one in this process, so that the model can load while the other one starts."""
        if next(iter(self._frames), None) is None:
            final_problems(self._bag, self._frames.rig.ledger)  # It raises, with the causes.

    def _pairs(self, items: Iterator[_Pair | list[str]]) -> Iterator[_Pair]:
        for item in items:
            if isinstance(item, list):
                self.problems = item
            else:
                yield item


def _read(
    bag: Bag, settings: BevDetSettings, cameras: list[CameraTopics], truth: BoxTruth | None
) -> Iterator[_Pair | list[str]]:
    """Yield the frames with their truth, and then the rig's problems, in the reading process."""
    with bag:
        frames = RigRecording(bag, settings, cameras)
        ledger = frames.rig.ledger
        pairs = truth.paired(frames) if truth else zip(frames, repeat(None))
        for frame, labels in pairs:
            ledger.publish_set(list(frame.present))
            yield frame, labels
        yield final_problems(bag, ledger)
