"""What the node and replay both do with a rig's frames: detect, track and place the boxes."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import perf_counter
from typing import NamedTuple

from bev_perception.bevdet.detections import Detections
from bev_perception.bevdet.detector import Detector, Inputs
from bev_perception.bevdet.rig_fit import base_height, rig_warnings
from bev_perception.bevdet.tracker import Tracker
from bev_perception.errors import ImageError
from bev_perception.sensors.frame import Frame
from bev_perception.sensors.ledger import Ledger
from bev_perception.sensors.poses import level_pose
from bev_perception.sensors.topics import CameraTopics

logger = logging.getLogger(__name__)


class Prepared(NamedTuple):
    frame: Frame
    base_height: float
    inputs: Inputs
    seconds: float


class Inferred(NamedTuple):
    frame: Frame
    base_height: float
    on_ground: Detections
    seconds: float


class Outcome(NamedTuple):
    frame: Frame
    """Without the images that could not be decoded."""
    in_base: Detections
    detections: Detections
    """In the output frame."""
    seconds: float


class Pipeline:
    def __init__(self, detector: Detector, ledger: Ledger, cameras: Sequence[CameraTopics]) -> None:
        self.detector, self._ledger, self._tracker = detector, ledger, Tracker()
        self._names = [camera.image for camera in cameras]
        self.warnings: list[str] = []
        """How the rig differs from that of training."""
        self._compared: set[int] = set()
        self._assumed_height = 0.0

    def process(self, frame: Frame, score_threshold: float) -> Outcome | None:
        """None if no image was usable. Either way, the set is entered in the ledger.

        Replay interleaves its three steps with those of other frames.
        """
        prepared = self.prepare(frame)
        return prepared and self.finish(self.launch(prepared, score_threshold)())

    def begin(self, preview: Frame) -> None:
        """A bad image is left for its whole set to report."""
        with suppress(ImageError):
            self.detector.begin(preview.grounded(self._base_height(preview)))

    def prepare(self, frame: Frame, bank: int = 0) -> Prepared | None:
        start = perf_counter()
        self._compare_with_training(frame)
        height = self._base_height(frame)
        while frame.present:
            try:
                inputs = self.detector.prepare(frame.grounded(height), bank)
                return Prepared(frame, height, inputs, perf_counter() - start)
            except ImageError as error:
                self._ledger.drop_image(error.camera, error.cause)
                frame = frame.without(error.camera)
        self._ledger.drop_set("no camera gave a usable image")
        return None

    def launch(self, prepared: Prepared, score_threshold: float) -> Callable[[], Inferred]:
        """See `Detector.launch`."""
        start, (frame, height, inputs, seconds) = perf_counter(), prepared
        collect, launched = self.detector.launch(inputs, score_threshold), perf_counter()

        def inferred() -> Inferred:
            found, end = collect(), perf_counter() if self.detector.engine.gpu else launched
            return Inferred(frame, height, found, seconds + end - start)

        return inferred

    def finish(self, inferred: Inferred) -> Outcome:
        start, (frame, height, found, seconds) = perf_counter(), inferred
        if height:
            found = found.seen_from(frame.frame_id, level_pose(0, (0, 0, -height)))
        found = self._tracker.identify(found, frame)
        placed = found.seen_from(*frame.output) if frame.output else found
        self._ledger.publish_set(list(frame.present))
        return Outcome(frame, found, placed, seconds + perf_counter() - start)

    def _base_height(self, frame: Frame) -> float:
        return self._assumed_height if frame.base_height is None else frame.base_height

    def _compare_with_training(self, frame: Frame) -> None:
        """When a camera is first seen."""
        if frame.present.keys() <= self._compared:
            return
        self._compared.update(frame.present)
        config = self.detector.config
        self._assumed_height = base_height(frame, config)
        for warning in rig_warnings(frame, config, self._names):
            if warning not in self.warnings:
                logger.warning(warning)
                self.warnings = [*self.warnings, warning]
