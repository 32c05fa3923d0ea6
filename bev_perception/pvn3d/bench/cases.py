"""Times the pose estimator and its baseline on the same frames and votes."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from bev_perception.arrays import Array
from bev_perception.benchmark.breakdown import breakdown
from bev_perception.benchmark.compiling import can_compile
from bev_perception.benchmark.scenes import pose_scene
from bev_perception.benchmark.stand_ins import seeded
from bev_perception.benchmark.timing import (
    add_baseline,
    baseline_device,
    figures,
    gpu_memory,
    timed,
)
from bev_perception.compute.program import Program
from bev_perception.engines.engine import Engine
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.errors import PerceptionError
from bev_perception.networks.checkpoint import load_stored_weights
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

_USUAL_SIZES = (640, 480), (1280, 720)
"""The sizes of frame that are timed if the user names none."""
_YCB_OBJECTS = 21
_POSE_TOLERANCE = 1e-3
"""Two poses agree if the elements of their matrices differ by no more than this."""


class _Run(NamedTuple):
    """What the estimator was given and what it found in one case, for the baseline to repeat."""

    frame: RgbdFrame
    xyz: Array
    logits: Array
    offsets: Array
    poses: dict[int, Pose]
    """The estimator's poses, by their labels."""


def write_seeded(target: Path) -> None:
    """Write a model of YCB-Video's size, with random weights and boxes for objects."""
    objects = {index: table_scene.seeded_box(index) for index in range(1, _YCB_OBJECTS + 1)}
    network = Pvn3d(Pvn3dConfig(variant="ycb", objects=objects))
    write_model(seeded(network), target)


def benchmark(folder: ModelFolder, request: BenchRequest) -> tuple[Engine, list[Case]]:
    """Time a model and its baselines on a rendered scene. Return the engine and the cases."""
    if request.bag or any(cameras > 1 for cameras, _ in request.rigs):
        raise PerceptionError("poses are timed on a scene that is rendered for one camera")
    estimator = table_scene.ToldEstimator.load(folder.path, request.engine)
    engine = estimator.engine
    objects = list(estimator.config.objects.values())
    truth = table_scene.standing(objects[: table_scene.MOST_STANDING])
    sizes = [size for _, size in request.rigs] or _USUAL_SIZES

    cases: list[Case] = []
    runs = []
    for input_name, read_frame in _inputs(truth, sizes):
        frame = read_frame()
        estimator.tell(estimator.prepare(frame), truth)
        [result, _], ms = timed(
            lambda read: estimator.estimate(read()), repeat(read_frame), 2, request.seconds
        )
        name = f"{folder.metadata.name}, {input_name}, {len(result.poses)} poses"
        case = figures(name, ms) | gpu_memory(engine)
        if not cases:
            case["stages_ms"] = breakdown(estimator.programs)
            case["scene"] = pose_scene(frame)
        cases.append(case)

        xyz, logits, offsets = (
            Program.read(estimator.tensors[key])[0] for key in ("xyz", "logits", "offsets")
        )
        poses = {objects.index(pose.object) + 1: pose for pose in result.poses}
        runs.append(_Run(frame, xyz, logits, offsets, poses))

    network = load_stored_weights(Pvn3d(read_config(folder)), folder)
    labels = list(range(1, len(truth) + 1))
    gpu = engine.gpu if baseline_device(engine) == "cuda" else None
    stream = torch.cuda.ExternalStream(gpu.stream_handle) if gpu else None
    with torch.cuda.stream(stream) if stream else nullcontext():
        baseline = PoseBaseline(network, gpu, Program.read(estimator.tensors["order"]))
        for mode in _each_mode(baseline):
            for case, run in zip(cases, runs, strict=True):
                _add_baseline(case, mode, baseline, run, labels, request.seconds)
        if gpu:
            samples = estimator.config.levels[0].centres
            cases.append(_sampling_case(gpu, runs[0].xyz, samples, request.seconds))
    return engine, cases


def _inputs(
    truth: list[Pose], sizes: Sequence[tuple[int, int]]
) -> Iterator[tuple[str, Callable[[], RgbdFrame]]]:
    """Yield each input's name, and a function that reads it into a frame.

    The scene comes at each size as colour and depth images, and as a point cloud.
    """
    for width, height in sizes:
        frame = table_scene.rendered(truth, (width, height))
        yield f"{width}x{height} images", partial(replace, frame)

        # As in PCL, a point takes eight floats: xyz comes first, and the fifth holds BGR as bytes.
        cloud = np.zeros((height, width, 8), np.float32)
        cloud[..., :3] = table_scene.cloud_of(frame)
        colour_bytes = cloud[..., 4:5].view(np.uint8)
        colour_bytes[..., 2::-1] = frame.colour.decoded().pixels
        xyz = list(cloud.transpose(2, 0, 1)[:3])
        colour = RawImage(colour_bytes, (2, 1, 0))
        read_cloud = partial(CloudCamera().frame, 0, frame.frame_id, xyz, colour)
        yield f"{width}x{height} cloud", read_cloud


def _each_mode(baseline: PoseBaseline) -> Iterator[str]:
    """Put the baseline into each of its modes in turn, and yield the mode's name."""
    compilable = can_compile(baseline.device)
    yield "eager FP32"
    if compilable:
        baseline.compile()
        yield "compiled FP16"


def _add_baseline(
    case: Case, mode: str, baseline: PoseBaseline, run: _Run, labels: list[int], seconds: float
) -> None:
    """Time the baseline on a run's frame and votes, and add its figures to the case."""
    xyz, logits, offsets = (
        torch.tensor(array, device=baseline.device).flatten(1).float()
        for array in (run.xyz, run.logits, run.offsets)
    )
    after_preprocessing_ms = []

    def estimate(frame: RgbdFrame) -> Array:
        inputs = baseline.preprocess(frame)
        start = time.perf_counter()
        baseline.outputs(*inputs)  # As in the estimator, the told votes replace these.
        poses = baseline.poses(xyz, logits, offsets, labels)
        after_preprocessing_ms.append(1000 * (time.perf_counter() - start))
        return poses

    warm_ups = 3 if baseline.device == "cuda" else 1
    [baseline_poses, *_], ms = timed(estimate, repeat(run.frame), warm_ups, seconds)
    agrees = [
        label in run.poses
        and np.allclose(run.poses[label].frame_from_object, pose, atol=_POSE_TOLERANCE)
        for label, pose in zip(labels, baseline_poses, strict=True)
    ]
    add_baseline(case, f"OpenCV, SciPy and {mode} PyTorch", ms, float(np.mean(agrees)))
    case["baseline_after_preprocessing_ms"] = float(np.median(after_preprocessing_ms[warm_ups:]))


def _sampling_case(gpu: CudaStream, xyz: Array, samples: int, seconds: float) -> Case:
    """Time farthest point sampling alone, against a kernel of the original's design."""
    program = Program(gpu)
    kernels = PointKernels(gpu)
    points = torch.tensor(xyz, device="cuda")
    indices, _ = farthest_points(program, program.constant(xyz[None]), samples)
    our_indices = program.output(indices)
    program.prepare()

    def sample_in_one_block(cloud: torch.Tensor) -> torch.Tensor:
        return kernels.farthest_points(cloud, samples).cpu()

    _, ms = timed(Program.run, repeat(program), 2, seconds / 3)
    [their_indices], their_ms = timed(sample_in_one_block, repeat(points), 1, seconds / 3)
    agreement = float((our_indices == their_indices.numpy()).mean())
    case = figures(f"farthest points, {samples} of {len(xyz)}", ms)
    add_baseline(case, "one block, global memory", their_ms, agreement)
    return case
