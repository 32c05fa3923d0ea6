"""What the node and replay both do with a rig's frames: detect, track and place the boxes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from math import hypot
from time import perf_counter

from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.detector import Detector, Inputs
from bev_perception.bevdet.settings import BevDetSettings
from bev_perception.bevdet.views.rig_fit import UnfitError
from bev_perception.errors import ImageError, SetupError
from bev_perception.results.boxes.detections import Detections
from bev_perception.results.boxes.outputs import BoxResult
from bev_perception.seam.pipeline import Pipeline, Work, upload_buffers
from bev_perception.sensors.body import Body
from bev_perception.sensors.frame import Frame
from bev_perception.sensors.ledger import Ledger
from bev_perception.sensors.topics import CameraTopics
from bev_perception.sensors.transforms import inverse
from bev_perception.tracking.tracker import Tracker


class BoxPipeline(Pipeline[BevDetSettings, Frame, BoxResult]):
    """A detector with its history and its tracks."""

    def __init__(self, settings: BevDetSettings, cameras: int, *, live: bool) -> None:
        self._body = Body(settings, cameras)
        self.takes_previews = live and settings.head_start
        self.detector = Detector.load(
            settings.model, cameras, settings.engine, head_start=self.takes_previews
        )
        self.detector.allow_untrained_rig = settings.allow_untrained_rig
        self.engine = self.detector.engine
        self.launches_at_once = self.engine.gpu is not None
        self._upload_buffers = upload_buffers(live=live)

    def start(self, cameras: Sequence[CameraTopics], ledger: Ledger) -> None:
        super().start(cameras, ledger)
        self.detector.history.clear()
        self._tracker = Tracker()
        self._history_state = "empty"

    def prepare(self, frames: Sequence[Frame], settings: BevDetSettings) -> Work[BoxResult]:
        """Prepare the one frame, without any image that cannot be used."""
        start = perf_counter()
        upload_buffer = next(self._upload_buffers)
        frame = without_known_tilt(frames[0], self.detector.config)
        while frame.present:
            try:
                inputs = self.detector.prepare(self._as_seen(frame), upload_buffer)
            except ImageError as error:
                self._drop_image(error)
                frame = frame.without(error.camera)
            else:
                seconds = perf_counter() - start
                return _BoxWork(self, frame, inputs, settings.score_threshold, seconds)
        self.ledger.drop_set("no camera gave a usable image")
        return Work()

    def preview(self, incomplete: Frame) -> None:
        with suppress(ImageError):  # A bad image is reported when its set is whole.
            frame = without_known_tilt(incomplete, self.detector.config)
            self.detector.begin(self._as_seen(frame))

    def health(self) -> dict[str, object]:
        return {"history": self._history_state}

    def track(self, frame: Frame, on_ground: Detections) -> Detections:
        """Move the boxes to the base frame, drop those on the robot, and give the rest ids."""
        boxes = on_ground
        if not frame.is_grounded:
            boxes = boxes.seen_from(frame.frame_id, inverse(frame.ground_from_base))
        on_body = self._body.covers(boxes.array["center"])
        if on_body.any():
            boxes = replace(boxes, array=boxes.array[~on_body])
        velocities = "known" if boxes.velocity_known else "unknown"
        self._history_state = f"{len(self.detector.history)} frames, velocities {velocities}"
        return self._tracker.identify(boxes, frame)

    def _as_seen(self, frame: Frame) -> Frame:
        """Return the frame as the detector wants it: masked, and with its base on the ground."""
        return self._body.masked(frame).grounded()

    def _drop_image(self, error: ImageError) -> None:
        cause = error.cause
        if isinstance(cause, UnfitError):
            cause = SetupError(f"{self.cameras[error.camera].image}: {cause}")
        self.ledger.drop_image(error.camera, cause)


class _BoxWork(Work[BoxResult]):
    """The work on one frame. It adds up the time of its steps."""

    def __init__(
        self, pipeline: BoxPipeline, frame: Frame, inputs: Inputs, threshold: float, seconds: float
    ) -> None:
        self._pipeline = pipeline
        self._frame = frame
        self._inputs = inputs
        self._threshold = threshold
        self._seconds = seconds

    def launch(self) -> None:
        self._launched_at = perf_counter()
        self._collect = self._pipeline.detector.launch(self._inputs, self._threshold)

    def wait(self) -> None:
        self._on_ground = self._collect()
        self._seconds += perf_counter() - self._launched_at

    def finish(self) -> list[BoxResult]:
        start = perf_counter()
        frame = self._frame
        in_base = self._pipeline.track(frame, self._on_ground)
        in_output = in_base.seen_from(*frame.output) if frame.output else in_base
        self._pipeline.ledger.publish_set(frame.present)
        return [BoxResult(frame, in_base, in_output, self._seconds + perf_counter() - start)]


def without_known_tilt(frame: Frame, config: BevDetConfig) -> Frame:
    """Leave out a tilt of the body that is within what the model met, unlevelled, in training."""
    if not any(frame.tilt):
        return frame
    rig = config.rig
    if rig and hypot(*frame.tilt) > min(map(rig.tolerated_angle, rig.cameras)):
        return frame
    return replace(frame, tilt=(0.0, 0.0))
