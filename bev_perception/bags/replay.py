"""Runs a bag through the same rig and detector as the live node, dropping nothing for speed."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

from bev_perception.bags.frames import BagFrames
from bev_perception.bags.reader import Bag
from bev_perception.bags.truth import Truth
from bev_perception.bevdet.detections import Detections
from bev_perception.bevdet.detector import Detector
from bev_perception.bevdet.pipeline import Pipeline
from bev_perception.bevdet.settings import BevDetSettings
from bev_perception.sensors.frame import Frame

logger = logging.getLogger(__name__)


class Result(NamedTuple):
    frame: Frame
    in_base: Detections
    detections: Detections
    """In the output frame."""
    truth: Detections | None
    """In the base frame."""


class Replay:
    """Iterate once for the result of every frame."""

    def __init__(self, bag: Bag, settings: BevDetSettings, truth: Truth | None = None) -> None:
        self._settings, self._truth = settings, truth
        self._frames = BagFrames(bag, settings)
        self.rate = bag.rate(self._frames.cameras[0].image)
        logger.info("Cameras: %s", ", ".join(camera.image for camera in self._frames.cameras))

    def __len__(self) -> int:
        """An estimate, for progress."""
        return self._frames.expected

    def __iter__(self) -> Iterator[Result]:
        settings, frames, pipeline = self._settings, self._frames, None
        for frame, truth in (
            self._truth.paired(frames) if self._truth else ((f, None) for f in frames)
        ):
            # Not sooner: a bag at fault should not first wait for an engine to build.
            pipeline = pipeline or Pipeline(
                Detector.load(settings.model, len(frame.views), settings.engine), frames.rig
            )
            if outcome := pipeline.process(frame, settings.score_threshold):
                yield Result(*outcome, truth)
        frames.report()
