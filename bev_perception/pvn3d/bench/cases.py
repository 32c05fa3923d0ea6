"""Times the pose estimator and its baseline on the same frames and votes."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch

from bev_perception.arrays import Array
from bev_perception.benchmark.breakdown import breakdown
from bev_perception.benchmark.compiling import can_compile
from bev_perception.benchmark.scenes import pose_scene
from bev_perception.benchmark.stand_ins import seeded
from bev_perception.benchmark.timing import (
    baseline_device,
    figures,
    gpu_memory,
    timed,
    with_baseline,
)
from bev_perception.compute.program import Program
from bev_perception.engines.engine import Engine
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.errors import PerceptionError
from bev_perception.networks.checkpoint import with_stored_weights
from bev_perception.ops.points.farthest_points import farthest_points
from bev_perception.pvn3d.bench import table_scene
from bev_perception.pvn3d.bench.baseline import PoseBaseline
from bev_perception.pvn3d.bench.point_kernels import PointKernels
from bev_perception.pvn3d.config import Pvn3dConfig, read_config
from bev_perception.pvn3d.pytorch.importing import write_model
from bev_perception.pvn3d.pytorch.pvn3d import Pvn3d
from bev_perception.results.poses.poses import Pose
from bev_perception.seam.requests import BenchRequest, Case
from bev_perception.sensors.decoding.cloud_camera import CloudCamera
from bev_perception.sensors.image import RawImage
from bev_perception.sensors.rgbd import RgbdFrame

if TYPE_CHECKING:
    from bev_perception.compute.gpu import CudaStream

_SIZES = (640, 480), (1280, 720)


def write_seeded(target: Path) -> None:
    objects = {index: table_scene.box_object(index) for index in range(1, 22)}
    write_model(seeded(Pvn3d(Pvn3dConfig(variant="ycb", objects=objects))), target)


def benchmark(folder: ModelFolder, request: BenchRequest) -> tuple[Engine, list[Case]]:
    if request.bag or any(cameras > 1 for cameras, _ in request.rigs):
        raise PerceptionError("poses are timed on a scene that is rendered for one camera")
    estimator, seconds = (
        table_scene.ToldEstimator.load(folder.path, request.engine),
        request.seconds,
    )
    engine, kinds = estimator.engine, list(estimator.config.objects.values())
    truth, labels = table_scene.standing(kinds[:5]), list(range(1, len(kinds[:5]) + 1))
    cases: list[Case] = []
    runs = []
    for input_name, read in _inputs(truth, [size for _, size in request.rigs] or _SIZES):
        estimator.tell(estimator.prepare(frame := read()), truth)
        [found, _], ms = timed(lambda each: estimator.estimate(each()), repeat(read), 2, seconds)
        name = f"{folder.metadata.name}, {input_name}, {len(found.poses)} poses"
        cases.append(figures(name, ms) | gpu_memory(engine))
        if len(cases) == 1:
            cases[0] |= {"stages_ms": breakdown(estimator.programs), "scene": pose_scene(frame)}
        told = [Program.read(estimator.tensors[name])[0] for name in ("xyz", "logits", "offsets")]
        runs.append((frame, told, {kinds.index(pose.object) + 1: pose for pose in found.poses}))

    network = with_stored_weights(Pvn3d(read_config(folder)), folder)
    usable = engine.gpu if baseline_device(engine) == "cuda" else None
    stream = torch.cuda.ExternalStream(usable.stream_handle) if usable else None
    with torch.cuda.stream(stream) if stream else nullcontext():
        baseline = PoseBaseline(network, usable, Program.read(estimator.tensors["order"]))
        for mode in ["eager FP32", "compiled FP16"][: 1 + can_compile(baseline.device)]:
            if mode.startswith("compiled"):
                baseline.compile()
            for case, run in zip(cases, runs, strict=True):
                _add_baseline(case, mode, baseline, *run, labels, seconds)
        if usable:
            samples = estimator.config.levels[0].centres
            cases.append(_sampling_case(usable, runs[0][1][0], samples, seconds))
    return engine, cases


def _inputs(
    truth: list[Pose], sizes: Sequence[tuple[int, int]]
) -> Iterator[tuple[str, Callable[[], RgbdFrame]]]:
    """Each name, and what gives its frame."""
    for width, height in sizes:
        frame = table_scene.rendered(truth, (width, height))
        yield f"{width}x{height} images", partial(replace, frame)
        cloud = np.zeros((height, width, 8), np.float32)  # As PCL lays it out.
        cloud[..., :3], colour = table_scene.points_of(frame), cloud[..., 4:5].view(np.uint8)
        colour[..., 2::-1] = frame.colour.decoded().pixels
        views = list(cloud.transpose(2, 0, 1)[:3]), RawImage(colour, (2, 1, 0))
        yield f"{width}x{height} cloud", partial(CloudCamera().frame, 0, frame.frame_id, *views)


def _add_baseline(
    case: Case,
    mode: str,
    baseline: PoseBaseline,
    frame: RgbdFrame,
    told: list[Array],
    ours: dict[int, Pose],
    labels: list[int],
    seconds: float,
) -> None:
    device, rest_ms = baseline.device, []
    xyz, logits, offsets = (torch.tensor(each, device=device).flatten(1).float() for each in told)

    def estimate(frame: RgbdFrame) -> Array:
        inputs, start = baseline.preprocess(frame), time.perf_counter()
        baseline.outputs(*inputs)
        poses = baseline.poses(xyz, logits, offsets, labels)
        rest_ms.append(1000 * (time.perf_counter() - start))
        return poses

    [theirs, *_], ms = timed(estimate, repeat(frame), 3 if device == "cuda" else 1, seconds)
    agree = [
        label in ours and np.allclose(ours[label].frame_from_object, pose, atol=1e-3)
        for label, pose in zip(labels, theirs, strict=True)
    ]
    with_baseline(case, f"OpenCV, SciPy and {mode} PyTorch", ms, float(np.mean(agree)))
    case["baseline_after_preprocessing_ms"] = float(np.median(rest_ms[-len(ms) :]))


def _sampling_case(gpu: CudaStream, xyz: Array, samples: int, seconds: float) -> Case:
    program, kernels, points = Program(gpu), PointKernels(gpu), torch.tensor(xyz, device="cuda")
    ours = program.output(farthest_points(program, program.constant(xyz[None]), samples)[0])
    program.prepare()
    _, ms = timed(Program.run, repeat(program), 2, seconds / 3)
    [theirs], their_ms = timed(
        lambda each: kernels.farthest_points(each, samples).cpu(), repeat(points), 1, seconds / 3
    )
    case = figures(f"farthest points, {samples} of {len(xyz)}", ms)
    with_baseline(
        case, "one block, global memory", their_ms, float((ours == theirs.numpy()).mean())
    )
    return case
