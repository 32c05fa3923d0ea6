"""Times the pose estimator and its baseline on the same frames and votes."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from bev_perception.arrays import Array
from bev_perception.benchmark import table_scene
from bev_perception.benchmark.point_kernels import PointKernels
from bev_perception.benchmark.pose_baseline import PoseBaseline
from bev_perception.benchmark.stand_ins import seeded
from bev_perception.benchmark.timing import figures, timed
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.networks.checkpoint import with_stored_weights
from bev_perception.networks.pvn3d import Pvn3d
from bev_perception.networks.pvn3d_import import write_model
from bev_perception.ops.farthest_points import farthest_points
from bev_perception.ops.program import Program
from bev_perception.pvn3d.config import Pvn3dConfig, read_config
from bev_perception.pvn3d.poses import Pose
from bev_perception.sensors.cloud_camera import CloudCamera
from bev_perception.sensors.image import RawImage
from bev_perception.sensors.rgbd import RgbdFrame

if TYPE_CHECKING:
    from bev_perception.ops.gpu import Gpu

_SIZES = (640, 480), (1280, 720)


def benchmark(model: str | None, engine: str, seconds: float) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        if model is None:
            objects = {index: table_scene.box_object(index) for index in range(1, 22)}
            network = seeded(Pvn3d(Pvn3dConfig(variant="ycb", objects=objects)))
            write_model(network, Path(model := f"{scratch}/model"))
        folder, start = ModelFolder(model), time.perf_counter()
        estimator = table_scene.ToldEstimator.load(model, engine)
        load_seconds = time.perf_counter() - start
        network = with_stored_weights(Pvn3d(read_config(folder)), folder)

    gpu, kinds = estimator.engine.gpu, list(estimator.config.objects.values())
    truth, labels = table_scene.standing(kinds[:5]), list(range(1, len(kinds[:5]) + 1))
    cases, runs = [], []
    for input_name, read in _inputs(truth):
        estimator.tell(estimator.prepare(frame := read()), truth)
        [found, _], ms = timed(lambda each: estimator.estimate(each()), repeat(read), 2, seconds)
        name = f"{folder.metadata.name}, {input_name}, {len(found.poses)} poses"
        # Read before the baseline has touched the GPU.
        cases.append(figures(name, ms) | {"gpu_memory_mb": gpu and gpu.used_bytes() / 1e6})
        told = [Program.read(estimator.tensors[name])[0] for name in ("xyz", "logits", "offsets")]
        runs.append((frame, told, {kinds.index(pose.object) + 1: pose for pose in found.poses}))

    usable = gpu if torch.cuda.is_available() else None
    stream = torch.cuda.ExternalStream(usable.stream_handle) if usable else None
    with torch.cuda.stream(stream) if stream else nullcontext():
        baseline = PoseBaseline(network, usable, Program.read(estimator.tensors["order"]))
        for case, run in zip(cases, runs, strict=True):
            case |= _baseline_figures(baseline, *run, labels, seconds)
        if usable:
            samples = estimator.config.levels[0].centres
            cases.append(_sampling_case(usable, runs[0][1][0], samples, seconds))
    device = gpu.name if gpu else "CPU"
    return {
        "device": device,
        "engine": estimator.engine.name,
        "load_s": load_seconds,
        "cases": cases,
    }


def _inputs(truth: list[Pose]) -> Iterator[tuple[str, Callable[[], RgbdFrame]]]:
    """Each name, and what gives its frame."""
    for width, height in _SIZES:
        frame = table_scene.rendered(truth, (width, height))
        yield f"{width}x{height} images", partial(replace, frame)
        cloud = np.zeros((height, width, 8), np.float32)  # As PCL lays it out.
        cloud[..., :3], colour = table_scene.points_of(frame), cloud[..., 4:5].view(np.uint8)
        colour[..., 2::-1] = frame.colour.decoded().pixels
        views = list(cloud.transpose(2, 0, 1)[:3]), RawImage(colour, (2, 1, 0))
        yield f"{width}x{height} cloud", partial(CloudCamera().frame, 0, frame.frame_id, *views)


def _baseline_figures(
    baseline: PoseBaseline,
    frame: RgbdFrame,
    told: list[Array],
    ours: dict[int, Pose],
    labels: list[int],
    seconds: float,
) -> dict[str, Any]:
    device, rest_ms = baseline.device, []
    xyz, logits, offsets = (torch.tensor(each, device=device).flatten(1).float() for each in told)

    def estimate(frame: RgbdFrame) -> Array:
        inputs, start = baseline.preprocess(frame), time.perf_counter()
        baseline.outputs(*inputs)
        poses = baseline.poses(xyz, logits, offsets, labels)
        rest_ms.append(1000 * (time.perf_counter() - start))
        return poses

    [theirs], ms = timed(estimate, repeat(frame), 1, seconds)
    agree = [
        label in ours and np.allclose(ours[label].frame_from_object, pose, atol=1e-3)
        for label, pose in zip(labels, theirs, strict=True)
    ]
    return {
        "baseline": f"OpenCV, SciPy and eager FP32 PyTorch on {device}",
        "baseline_ms": float(np.median(ms)),
        "baseline_after_preprocessing_ms": float(np.median(rest_ms[1:])),
        "agreement": float(np.mean(agree)),
    }


def _sampling_case(gpu: Gpu, xyz: Array, samples: int, seconds: float) -> dict[str, Any]:
    program, kernels, points = Program(gpu), PointKernels(gpu), torch.tensor(xyz, device="cuda")
    ours = program.output(farthest_points(program, program.constant(xyz[None]), samples)[0])
    program.prepare()
    _, ms = timed(Program.run, repeat(program), 2, seconds / 3)
    [theirs], their_ms = timed(
        lambda each: kernels.farthest_points(each, samples).cpu(), repeat(points), 1, seconds / 3
    )
    return figures(f"farthest points, {samples} of {len(xyz)}", ms) | {
        "baseline": "one block, global memory",
        "baseline_ms": float(np.median(their_ms)),
        "agreement": float((ours == theirs.numpy()).mean()),
    }
