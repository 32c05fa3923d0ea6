"""Times one detector on one rig's frames, in each of the ways that `bench` reports."""

from collections.abc import Iterator
from functools import partial
from itertools import cycle
from typing import NamedTuple

import numpy as np

from bev_perception.arrays import Array
from bev_perception.benchmark.breakdown import breakdown
from bev_perception.benchmark.scenes import box_scene
from bev_perception.benchmark.timing import figures, gpu_memory, timed
from bev_perception.bevdet.bench.frames import decoded, endless, tilted
from bev_perception.bevdet.detector import Detector
from bev_perception.seam.requests import Case
from bev_perception.sensors.frame import Frame
from bev_perception.sensors.image import CompressedImage

_USUAL_THRESHOLD = 0.1
_FEW_BOXES = 50


class Trial(NamedTuple):
    """A timed case, with what a baseline needs to repeat it and to be compared with it."""

    case: Case
    frames: list[Frame]
    threshold: float
    boxes: list[Array]
    """The detector's boxes in each of the frames."""


class RigTrials:
    """The trials of one detector. Each is timed when it is yielded."""

    def __init__(
        self, model_name: str, detector: Detector, frames: list[Frame], seconds: float
    ) -> None:
        self._detector = detector
        self._seconds = seconds
        width, height = frames[0].present[0].image.size
        self._title = f"{model_name}, {detector.cameras} x {width}x{height}"
        self._frames_by_encoding: dict[str, list[Frame]] = {}
        if any(isinstance(view.image, CompressedImage) for view in frames[0].present.values()):
            self._frames_by_encoding["jpeg"] = frames
        self._frames_by_encoding["raw"] = [decoded(frame) for frame in frames]

    def usual(self) -> Iterator[Trial]:
        """Yield a trial of each encoding, with the times of its stages and operators."""
        for encoding, frames in self._frames_by_encoding.items():
            trial = self._time(encoding, frames, _USUAL_THRESHOLD)
            trial.case["stages_ms"] = self._time_steps(frames)
            yield trial

    def further(self) -> Iterator[Trial]:
        """Yield trials of tilted cameras, of the most boxes, and of staggered cameras with few.

        The last have a scene, with which the other interfaces are timed.
        """
        if self._detector.config.rig:  # A model that names no rig levels no view.
            for encoding, frames in self._frames_by_encoding.items():
                tilted_frames = [tilted(frame) for frame in frames]
                yield self._time(f"{encoding}, levelled", tilted_frames, _USUAL_THRESHOLD)

        encoding, frames = next(iter(self._frames_by_encoding.items()))
        most = self._time(f"{encoding}, the most boxes", frames, threshold=0)
        yield most

        threshold = _threshold_for_few(most.boxes[-1])
        for encoding, frames in self._frames_by_encoding.items():
            label = f"{encoding}, staggered, {_FEW_BOXES} boxes"
            trial = self._time(label, frames, threshold, staggered=True)
            trial.case["scene"] = box_scene(frames, threshold)
            yield trial

    def _time(
        self, label: str, frames: list[Frame], threshold: float, *, staggered: bool = False
    ) -> Trial:
        """Time `detect`. If cameras are staggered, the head start before it is not counted."""
        detector = self._detector
        inputs = endless(frames, detector.config.frame_interval)
        if staggered:
            inputs = map(partial(_give_head_start, detector), inputs)
        boxes, ms = timed(
            lambda frame: detector.detect(frame, threshold).array,
            inputs,
            len(frames),
            self._seconds,
        )
        case = figures(f"{self._title} {label}", ms)
        case |= gpu_memory(detector.engine)
        case["boxes"] = [len(frame_boxes) for frame_boxes in boxes]
        return Trial(case, frames, threshold, boxes)

    def _time_steps(self, frames: list[Frame]) -> dict[str, float]:
        """Return the milliseconds of decoding and upload, and of each stage and operator."""
        detector = self._detector
        _, ms = timed(partial(_prepare_and_wait, detector), cycle(frames), 1, self._seconds / 4)
        detector.detect(frames[0], _USUAL_THRESHOLD)  # The breakdown reruns the last inputs.
        steps_ms = breakdown(detector.network.programs)
        return {"images to the network": float(np.median(ms))} | steps_ms


def _threshold_for_few(boxes: Array) -> float:
    """Return a threshold that keeps the best few of these boxes, which are in order of score."""
    scores = boxes["score"][: _FEW_BOXES + 1]
    if len(scores) == 0:
        return 1.0
    return float(scores[-2:].mean())  # Halfway between two scores, it is clear of rounding.


def _prepare_and_wait(detector: Detector, frame: Frame) -> None:
    detector.prepare(frame)
    _wait_for_gpu(detector)


def _give_head_start(detector: Detector, frame: Frame) -> Frame:
    """Leave the detector as it is when the last camera's image arrives, and return the frame."""
    if detector.cameras > 1:
        detector.begin(frame.without(detector.cameras - 1))
    _wait_for_gpu(detector)
    return frame


def _wait_for_gpu(detector: Detector) -> None:
    if detector.engine.gpu:
        detector.engine.gpu.wait()
