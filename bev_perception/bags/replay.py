"""Runs a bag through the same rig and pipeline as the live node, dropping nothing for speed."""

import logging
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from itertools import chain, cycle
from typing import NamedTuple

from bev_perception.bags.frames import BagFrames
from bev_perception.bags.reader import Bag
from bev_perception.bags.truth import Truth
from bev_perception.bevdet.detections import Detections
from bev_perception.bevdet.detector import Detector
from bev_perception.bevdet.pipeline import Pipeline, Prepared
from bev_perception.bevdet.settings import BevDetSettings
from bev_perception.overlap import ahead
from bev_perception.sensors.frame import Frame

logger = logging.getLogger(__name__)
_BANKS = 1, 2
"""One holds the images in inference, and the other those being decoded."""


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
        self._settings, self._truth, self._load = settings, truth, load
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
        settings, frames, warnings = self._settings, self._frames, []
        pairs = self._truth.paired(frames) if self._truth else ((frame, None) for frame in frames)
        with ExitStack() as threads:
            read = threads.enter_context(closing(ahead(pairs)))
            # Not sooner: a bag at fault should not first wait for an engine to build.
            if first := next(read, None):
                detector = self._load(settings.model, len(frames.cameras), settings.engine)
                detector.history.clear()
                pipeline = Pipeline(detector, frames.rig)
                decoded = threads.enter_context(
                    closing(ahead(_decoded(pipeline, chain([first], read))))
                )
                threshold = settings.score_threshold
                inferred = ((pipeline.infer(ready, threshold), truth) for ready, truth in decoded)
                for inference, truth in threads.enter_context(closing(ahead(inferred))):
                    yield Result(*pipeline.finish(inference), truth)
                warnings = pipeline.warnings
        self.problems = warnings + frames.report()


def _decoded(
    pipeline: Pipeline, pairs: Iterator[tuple[Frame, Detections | None]]
) -> Iterator[tuple[Prepared, Detections | None]]:
    banks = cycle(_BANKS)
    bank = next(banks)
    for frame, truth in pairs:
        if prepared := pipeline.prepare(frame, bank):
            yield prepared, truth
            bank = next(banks)
