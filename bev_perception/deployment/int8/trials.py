"""For each family: a recording's frames, a model that runs them, and which results are alike."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from math import dist
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bev_perception.bags.reader import Bag
from bev_perception.bevdet import pipeline as bevdet
from bev_perception.bevdet.detector import Detector
from bev_perception.bevdet.settings import BevDetSettings
from bev_perception.errors import ImageError
from bev_perception.instances.detector import InstanceDetector
from bev_perception.instances.settings import InstanceSettings
from bev_perception.ops.regions.box_nms import overlaps
from bev_perception.pvn3d.pipeline import load_estimator
from bev_perception.pvn3d.settings import PoseSettings
from bev_perception.recordings.feeding import read_frames
from bev_perception.recordings.images import image_topics
from bev_perception.recordings.rig import RigRecording
from bev_perception.replay.pose_replay import open_recording
from bev_perception.results.boxes.detections import Box
from bev_perception.results.instances.instances import Instance
from bev_perception.results.poses.poses import Pose
from bev_perception.sensors.assembly.images import ImageAssembler
from bev_perception.sensors.stamps import SECOND
from bev_perception.sensors.transforms import moved

Settings = BevDetSettings | PoseSettings | InstanceSettings
Run = Callable[[Any], list[Any] | None]
"""A frame's results down to half the threshold, or None if it is of no use."""
_CPU = "onnxruntime"
_INTERVAL = SECOND // 2


class Trial(NamedTuple):
    frames: Iterator[Any]
    load: Callable[[str], Run]
    alike: Callable[[Any, Any], bool]
    noun: str


def open_trial(stack: ExitStack, path: Path, settings: Settings) -> Trial:
    low = settings.score_threshold / 2
    if isinstance(settings, PoseSettings):
        frames = (
            frame
            for frame, _ in stack.enter_context(open_recording(path, settings, 0)).frames(None)
        )

        def load_poses(model: str) -> Run:
            changes = {"model": model, "engine": _CPU, "refine": False}
            estimator = load_estimator(settings.model_copy(update=changes))
            return _skipping(
                lambda frame: [*estimator.estimate(frame, low, settings.min_points).poses]
            )

        return Trial(_spaced(frames), load_poses, _same_pose, "poses")

    bag = stack.enter_context(Bag(path))
    if isinstance(settings, InstanceSettings):
        images = read_frames(bag, ImageAssembler(image_topics(bag, settings)))
        options = settings.model_dump(include={"proposals", "matrix_nms"})

        def load_instances(model: str) -> Run:
            detector = InstanceDetector.load(model, 1, _CPU, **options)
            return _skipping(lambda frame: [*detector.detect([frame.image], low)[0]])

        return Trial(_spaced(images), load_instances, _same_instance, "instances")

    sets = RigRecording(bag, settings)

    def load_boxes(model: str) -> Run:
        detector = Detector.load(model, len(sets.cameras), _CPU)
        pipeline = bevdet.Pipeline(detector, sets.rig.ledger, sets.cameras, settings)

        def run(frame: Any) -> list[Any] | None:
            """Without history, the temporal stages would see what they rarely do."""
            outcome = pipeline.process(frame, low)
            return [*outcome.in_base] if outcome and outcome.in_base.velocity_known else None

        return run

    return Trial(_spaced(sets), load_boxes, _same_box, "boxes")


def _spaced(frames: Iterable[Any]) -> Iterator[Any]:
    """Half a second apart in each camera, for variety, and as the history needs."""
    last: dict[object, int] = {}
    for frame in frames:
        source = frame.frame_id, getattr(frame, "camera", 0)
        if source not in last or abs(frame.stamp_ns - last[source]) > 0.88 * _INTERVAL:
            last[source] = frame.stamp_ns
            yield frame


def _skipping(run: Run) -> Run:
    def attempt(frame: Any) -> list[Any] | None:
        try:
            return run(frame)
        except ImageError:
            return None

    return attempt


def _same_box(a: Box, b: Box) -> bool:
    velocities = a.velocity or [0, 0], b.velocity or [0, 0]
    return a.label == b.label and dist(a.center, b.center) < 0.5 and dist(*velocities) < 0.5


def _same_pose(a: Pose, b: Pose) -> bool:
    points = a.object.box_centre[None] if a.object.symmetric else np.array(a.object.corners_m)
    offsets = moved(a.frame_from_object, points) - moved(b.frame_from_object, points)
    return a.object.name == b.object.name and np.linalg.norm(offsets, axis=1).mean() < 0.005


def _same_instance(a: Instance, b: Instance) -> bool:
    shared, union = overlaps(np.array([a.box]), np.array([b.box]))
    return a.label == b.label and bool(shared >= 0.8 * union)
