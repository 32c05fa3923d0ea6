"""Runs a bag through the same rig and pipeline as the live node, dropping nothing for speed."""

import logging
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from itertools import chain, repeat
from typing import NamedTuple

from bev_perception.bags.banks import in_turns
from bev_perception.bags.faults import final_problems
from bev_perception.bags.frames import BagFrames
from bev_perception.bags.reader import Bag
from bev_perception.bags.truth import Truth
from bev_perception.bevdet.detections import Detections
from bev_perception.bevdet.detector import Detector
from bev_perception.bevdet.pipeline import Inferred, Pipeline, Prepared
from bev_perception.bevdet.settings import BevDetSettings
from bev_perception.overlap import in_a_process, interleaved, on_a_thread
from bev_perception.sensors.frame import Frame
from bev_perception.sensors.ledger import Ledger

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
        truth: Truth | None = None,
        load: Callable[[str, int, str], Detector] = Detector.load,
    ) -> None:
        self._bag, self._settings, self._truth, self._load = bag, settings, truth, load
        self._frames = BagFrames(bag, settings)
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
            read = self._pairs(stages.enter_context(closing(in_a_process(self._read()))))
            first = next(read)
            # Not sooner: a bag at fault should not first wait for an engine to build.
            detector = self._load(settings.model, len(cameras), settings.engine)
            detector.history.clear()
            pipeline, threshold = Pipeline(detector, ledger, cameras), settings.score_threshold
            decoded = in_turns(self._bag, ledger, pipeline.prepare, chain([first], read))
            if not detector.engine.gpu:  # Threads would only keep a GPU waiting for the GIL.
                decoded = stages.enter_context(closing(on_a_thread(decoded)))

            def launch(pair: tuple[Prepared, Detections | None]) -> Callable[[], _Collected]:
                collect = pipeline.launch(pair[0], threshold)
                return lambda: (collect(), pair[1])

            for inferred, truth in interleaved(launch, decoded):
                yield Result(*pipeline.finish(inferred), truth)
        problems = final_problems(self._bag, ledger, self.problems)
        for problem in problems:
            logger.warning(problem)
        self.problems = pipeline.warnings + problems

    def _read(self) -> Iterator[_Pair | list[str]]:
        """The frames, and then the rig's problems."""
        frames, ledger = self._frames, self._frames.rig.ledger
        for frame, truth in (
            self._truth.paired(frames) if self._truth else zip(frames, repeat(None))
        ):
            ledger.publish_set(list(frame.present))
            yield frame, truth
        yield final_problems(self._bag, ledger)

    def _pairs(self, items: Iterator[_Pair | list[str]]) -> Iterator[_Pair]:
        for item in items:
            if isinstance(item, list):
                self.problems = item
            else:
                yield item
