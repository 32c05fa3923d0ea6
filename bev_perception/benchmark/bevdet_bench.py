"""Times the detector and the baseline on the same frames."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bev_perception.arrays import Array
from bev_perception.bags.frames import BagFrames
from bev_perception.bags.reader import Bag
from bev_perception.benchmark import stand_ins
from bev_perception.benchmark.agreement import recovered
from bev_perception.benchmark.bevdet_baseline import Baseline
from bev_perception.benchmark.timing import figures, timed
from bev_perception.bevdet.config import OFFICIAL
from bev_perception.bevdet.detector import Detector
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.errors import PerceptionError
from bev_perception.networks.bevdet import BevDet
from bev_perception.networks.bevdet_import import load_network, write_model
from bev_perception.sensors.frame import Frame
from bev_perception.sensors.image import CompressedImage
from bev_perception.sensors.settings import RigSettings
from bev_perception.sensors.stamps import SECOND

_THRESHOLD = 0.1
_DISTINCT_FRAMES = 3
_DEFAULT_MODEL = "bevdet-r50-4d-depth"


def benchmark(model: str | None, bag: Path | None, engine: str, seconds: float) -> dict[str, Any]:
    frames = _frames(bag)
    with tempfile.TemporaryDirectory() as scratch:
        if model is None:
            model = f"{scratch}/model"
            network = stand_ins.seeded_network(OFFICIAL[_DEFAULT_MODEL], frames[0])
            write_model(network, _DEFAULT_MODEL, Path(model))
        folder, start = ModelFolder(model), time.perf_counter()
        detector = Detector.load(model, len(frames[0].views), engine)
        load_seconds = time.perf_counter() - start
        network = load_network(folder)

    inputs = {"raw": [_decoded(frame) for frame in frames]}
    if any(isinstance(view.image, CompressedImage) for view in frames[0].present.values()):
        inputs = {"jpeg": frames} | inputs
    gpu, interval = detector.engine.gpu, detector.config.frame_interval
    cases, results = [], []
    for kind, case_frames in inputs.items():
        stream = _endless(case_frames, interval)
        boxes, ms = timed(
            lambda f: detector.detect(f, _THRESHOLD).array, stream, len(frames), seconds
        )
        width, height = next(iter(frames[0].present.values())).image.size
        results.append(boxes)
        cases.append(
            figures(f"{folder.metadata.name}, {detector.cameras} x {width}x{height} {kind}", ms)
            | {
                "boxes": [len(found) for found in boxes],
                # Read before the baseline has touched the GPU.
                "gpu_memory_mb": gpu.used_bytes() / 1e6 if gpu else None,
            }
        )
    device = "cuda" if gpu and torch.cuda.is_available() else "cpu"
    for case, case_frames, boxes in zip(cases, inputs.values(), results, strict=True):
        case |= _baseline_figures(network, device, case_frames, boxes, seconds)
    return {
        "device": gpu.name if gpu else "CPU",
        "engine": detector.engine.name,
        "load_s": load_seconds,
        "cases": cases,
    }


def _baseline_figures(
    network: BevDet, device: str, frames: Sequence[Frame], ours: list[Array], seconds: float
) -> dict[str, Any]:
    baseline, rest_ms = Baseline(network, device), []

    def detect(frame: Frame) -> Array:
        images = baseline.preprocess(frame)
        start = time.perf_counter()
        boxes = baseline.detect(frame, images, _THRESHOLD)
        rest_ms.append(1000 * (time.perf_counter() - start))
        return boxes

    theirs, ms = timed(
        detect, _endless(frames, network.config.frame_interval), len(frames), seconds
    )
    return {
        "baseline": f"Pillow and eager FP32 PyTorch on {device}",
        "baseline_ms": float(np.median(ms)),
        "baseline_after_preprocessing_ms": float(np.median(rest_ms[len(frames) :])),
        "agreement": min(map(recovered, theirs, ours)),
    }


def _endless(frames: Sequence[Frame], interval: float) -> Iterator[Frame]:
    for index in count():
        frame = frames[index % len(frames)]
        pose = np.eye(4) if frame.odom_from_base is None else frame.odom_from_base
        yield Frame(round(index * interval * SECOND), frame.frame_id, frame.views, pose)


def _frames(bag: Path | None) -> list[Frame]:
    if bag is None:
        return [stand_ins.made_frame(i, [(1600, 900)] * 6) for i in range(_DISTINCT_FRAMES)]
    with Bag(bag) as opened:
        whole = (frame for frame in BagFrames(opened, RigSettings()) if all(frame.views))
        frames = list(islice(whole, _DISTINCT_FRAMES))
    if not frames:
        raise PerceptionError(f"{bag} gave no whole set: `bev-perception replay` says why")
    return frames


def _decoded(frame: Frame) -> Frame:
    return replace(
        frame, views=[view and replace(view, image=view.image.decoded()) for view in frame.views]
    )
