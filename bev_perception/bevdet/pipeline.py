"""What the node and replay both do with a rig's frames: detect, track and place the boxes."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from math import hypot
from time import perf_counter
from typing import NamedTuple

from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.detector import Detector, Inputs
from bev_perception.bevdet.settings import BevDetSettings
from bev_perception.bevdet.views.rig_fit import UnfitError
from bev_perception.errors import ImageError, SetupError
from bev_perception.results.boxes.detections import Detections
from bev_perception.sensors.body import Body
from bev_perception.sensors.frame import Frame
from bev_perception.sensors.ledger import Ledger
from bev_perception.sensors.topics import CameraTopics
from bev_perception.sensors.transforms import inverse
from bev_perception.tracking.tracker import Tracker


class Prepared(NamedTuple):
    frame: Frame
    inputs: Inputs
    seconds: float


class Inferred(NamedTuple):
    frame: Frame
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
    def __init__(
        self,
        detector: Detector,
        ledger: Ledger,
        cameras: Sequence[CameraTopics],
        settings: BevDetSettings,
    ) -> None:
        self.detector, self._ledger, self._tracker = detector, ledger, Tracker()
        self._names, self._body = [camera.image for camera in cameras], Body(settings, len(cameras))
        detector.allow_untrained_rig = settings.allow_untrained_rig

    def process(self, frame: Frame, score_threshold: float) -> Outcome | None:
        """None if no image was usable. Either way, the set is entered in the ledger.

        Replay interleaves its three steps with those of other frames.
        """
        prepared = self.prepare(frame)
        return prepared and self.finish(self.launch(prepared, score_threshold)())

    def begin(self, preview: Frame) -> None:
        """A bad image is left for its whole set to report."""
        with suppress(ImageError):
            preview = without_known_tilt(preview, self.detector.config)
            self.detector.begin(self._body.masked(preview).grounded())

    def prepare(self, frame: Frame, bank: int = 0) -> Prepared | None:
        start, frame = perf_counter(), without_known_tilt(frame, self.detector.config)
        while frame.present:
            try:
                inputs = self.detector.prepare(self._body.masked(frame).grounded(), bank)
                return Prepared(frame, inputs, perf_counter() - start)
            except ImageError as error:
                cause = error.cause
                if isinstance(cause, UnfitError):
                    cause = SetupError(f"{self._names[error.camera]}: {cause}")
                self._ledger.drop_image(error.camera, cause)
                frame = frame.without(error.camera)
        self._ledger.drop_set("no camera gave a usable image")
        return None

    def launch(self, prepared: Prepared, score_threshold: float) -> Callable[[], Inferred]:
        """See `Detector.launch`."""
        start, (frame, inputs, seconds) = perf_counter(), prepared
        collect, launched = self.detector.launch(inputs, score_threshold), perf_counter()

        def inferred() -> Inferred:
            found, end = collect(), perf_counter() if self.detector.engine.gpu else launched
            return Inferred(frame, found, seconds + end - start)

        return inferred

    def finish(self, inferred: Inferred) -> Outcome:
        start, (frame, found, seconds) = perf_counter(), inferred
        if not frame.is_grounded:
            found = found.seen_from(frame.frame_id, inverse(frame.ground_from_base))
        if (on_body := self._body.covers(found.array["center"])).any():
            found = replace(found, array=found.array[~on_body])
        found = self._tracker.identify(found, frame)
        placed = found.seen_from(*frame.output) if frame.output else found
        self._ledger.publish_set(list(frame.present))
        return Outcome(frame, found, placed, seconds + perf_counter() - start)


def without_known_tilt(frame: Frame, config: BevDetConfig) -> Frame:
    """Leave out a tilt of the body that is within what the model met, unlevelled, in training."""
    rig = config.rig
    known = not rig or hypot(*frame.tilt) <= min(map(rig.tolerated_angle, rig.cameras))
    return replace(frame, tilt=(0.0, 0.0)) if known and any(frame.tilt) else frame
