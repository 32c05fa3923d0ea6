"""Times the detector and its baselines on the same frames."""

import gc
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bev_perception.arrays import Array
from bev_perception.bags.reader import Bag
from bev_perception.benchmark import stand_ins
from bev_perception.benchmark.breakdown import breakdown
from bev_perception.benchmark.compiling import can_compile
from bev_perception.benchmark.scenes import box_scene
from bev_perception.benchmark.timing import (
    baseline_device,
    figures,
    gpu_memory,
    timed,
    with_baseline,
)
from bev_perception.bevdet.bench.agreement import recovered
from bev_perception.bevdet.bench.baseline import Baseline
from bev_perception.bevdet.bench.compiled import CompiledBaseline
from bev_perception.bevdet.bench.seeded import seeded_network
from bev_perception.bevdet.config import OFFICIAL
from bev_perception.bevdet.detector import Detector
from bev_perception.bevdet.pytorch.bevdet import BevDet
from bev_perception.bevdet.pytorch.importing import load_network, write_model
from bev_perception.engines.engine import Engine
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.errors import PerceptionError
from bev_perception.recordings.rig import RigRecording
from bev_perception.seam.requests import BenchRequest, Case, RigSize
from bev_perception.sensors.frame import Frame
from bev_perception.sensors.image import CompressedImage
from bev_perception.sensors.settings import RigSettings
from bev_perception.sensors.stamps import SECOND
from bev_perception.sensors.transforms import pitched_down

_THRESHOLD, _FEW_BOXES = 0.1, 50
_DISTINCT_FRAMES = 3
_TILT = np.radians(5)
_USUAL_RIG = 6, (1600, 900)


class _Trial(NamedTuple):
    case: Case
    frames: list[Frame]
    threshold: float
    boxes: list[Array]


def write_seeded(name: str, target: Path) -> None:
    example = _made(_USUAL_RIG, 1)[0]
    write_model(seeded_network(OFFICIAL[name], example), name, target)


def benchmark(folder: ModelFolder, request: BenchRequest) -> tuple[Engine, list[Case]]:
    rigs = [_recorded(request.bag)] if request.bag else []
    rigs += [_made(rig) for rig in request.rigs or [_USUAL_RIG][len(rigs) :]]
    trials: list[_Trial] = []
    for frames in rigs:
        cameras, in_full = len(frames[0].views), not trials
        detector = Detector.load(folder.path, cameras, request.engine, head_start=in_full)
        engine, detector.allow_untrained_rig = detector.engine, True
        trials += _trials(folder.metadata.name, detector, frames, request.seconds, in_full)
        del detector  # Its memory is not the next one's.
        gc.collect()

    network, device = load_network(folder), baseline_device(engine)
    for kind in [Baseline, CompiledBaseline][: 1 + can_compile(device)]:
        baseline = kind(network, device)
        for case, frames, threshold, ours in trials:
            baseline.forget()
            run, stream = (
                partial(baseline.run, score_threshold=threshold),
                _endless(frames, network),
            )
            theirs, ms = timed(run, stream, len(frames), request.seconds)
            with_baseline(case, baseline.name, ms, min(map(recovered, theirs, ours)))
    return engine, [trial.case for trial in trials]


def _trials(
    model: str, detector: Detector, frames: list[Frame], seconds: float, in_full: bool
) -> Iterator[_Trial]:
    """`in_full` adds few boxes and the most, tilted and staggered cameras, and more interfaces."""
    inputs = {"raw": [_decoded(frame) for frame in frames]}
    if any(isinstance(view.image, CompressedImage) for view in frames[0].present.values()):
        inputs = {"jpeg": frames} | inputs
    width, height = frames[0].present[0].image.size

    def trial(
        kind: str, threshold: float, label: str = "", staggered: bool = False, tilted: bool = False
    ) -> _Trial:
        shown = [*map(_tilted, inputs[kind])] if tilted else inputs[kind]
        stream = _endless(shown, detector)
        found, ms = timed(
            lambda frame: detector.detect(frame, threshold).array,
            map(partial(_begun, detector), stream) if staggered else stream,
            len(frames),
            seconds,
        )
        case = figures(f"{model}, {detector.cameras} x {width}x{height} {kind}{label}", ms)
        case |= gpu_memory(detector.engine) | {"boxes": [*map(len, found)]}
        return _Trial(case, shown, threshold, found)

    for kind in inputs:
        yield (usual := trial(kind, _THRESHOLD))
        _, ms = timed(partial(_prepare, detector), cycle(inputs[kind]), 1, seconds / 4)
        usual.case["stages_ms"] = {"images to the network": float(np.median(ms))}
        detector.detect(inputs[kind][0], _THRESHOLD)
        usual.case["stages_ms"] |= breakdown(detector.network.programs)
    if not in_full:
        return
    for kind in inputs if detector.config.rig else ():
        yield trial(kind, _THRESHOLD, ", levelled", tilted=True)
    yield (most := trial(next(iter(inputs)), 0, ", the most boxes"))
    scores = most.boxes[-1]["score"][: _FEW_BOXES + 1]
    few = float(scores[-2:].mean()) if len(scores) else 1.0  # Between two, clear of rounding.
    for kind in inputs:
        yield (each := trial(kind, few, f", staggered, {_FEW_BOXES} boxes", staggered=True))
        each.case["scene"] = box_scene(inputs[kind], few)


def _prepare(detector: Detector, frame: Frame) -> None:
    detector.prepare(frame)
    if gpu := detector.engine.gpu:
        gpu.wait()


def _begun(detector: Detector, frame: Frame) -> Frame:
    """As it is when the last camera's image arrives."""
    if detector.cameras > 1:
        detector.begin(frame.without(detector.cameras - 1))
    if gpu := detector.engine.gpu:
        gpu.wait()
    return frame


def _endless(frames: Sequence[Frame], model: Detector | BevDet) -> Iterator[Frame]:
    interval = model.config.frame_interval
    for index in count():
        frame = frames[index % len(frames)]
        pose = np.eye(4) if frame.odom_from_base is None else frame.odom_from_base
        yield Frame(round(index * interval * SECOND), frame.frame_id, frame.views, pose)


def _made(rig: RigSize, frames: int = _DISTINCT_FRAMES) -> list[Frame]:
    return [stand_ins.made_frame(index, [rig[1]] * rig[0]) for index in range(frames)]


def _recorded(bag: Path) -> list[Frame]:
    with Bag(bag) as opened:
        whole = (frame for frame in RigRecording(opened, RigSettings()) if all(frame.views))
        frames = [frame.grounded() for frame in islice(whole, _DISTINCT_FRAMES)]
    if not frames:
        raise PerceptionError(f"{bag} gave no whole set: `bev-perception replay` says why")
    return frames


def _tilted(frame: Frame) -> Frame:
    """With every camera pitched down, so that each of its views has to be levelled."""
    views = [
        view and replace(view, base_from_camera=pitched_down(view.base_from_camera, _TILT))
        for view in frame.views
    ]
    return replace(frame, views=views)


def _decoded(frame: Frame) -> Frame:
    return replace(
        frame, views=[view and replace(view, image=view.image.decoded()) for view in frame.views]
    )
