"""Times a 2D model and its baseline on the same images."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from itertools import cycle, islice, repeat
from pathlib import Path

import torch
from scipy.special import logit

from bev_perception import extras
from bev_perception.arrays import Array
from bev_perception.bags.reader import Bag
from bev_perception.benchmark.breakdown import breakdown
from bev_perception.benchmark.compiling import can_compile
from bev_perception.benchmark.scenes import instance_scene
from bev_perception.benchmark.stand_ins import seeded, texture
from bev_perception.benchmark.timing import (
    add_baseline,
    baseline_device,
    figures,
    gpu_memory,
    timed,
)
from bev_perception.engines.engine import Engine
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.errors import PerceptionError
from bev_perception.instances import coco
from bev_perception.instances.bench.agreement import recovered_in_2d
from bev_perception.instances.bench.solov2_baseline import SoloBaseline
from bev_perception.instances.bench.torchvision_baseline import TorchvisionBaseline
from bev_perception.instances.config import InstanceConfig, read_config
from bev_perception.instances.detector import InstanceDetector
from bev_perception.instances.pytorch.faster_rcnn import FasterRcnn
from bev_perception.instances.pytorch.importing import network_of, write_model
from bev_perception.instances.pytorch.solov2 import SoloV2
from bev_perception.instances.settings import InstanceSettings
from bev_perception.networks.checkpoint import load_stored_weights
from bev_perception.ops.regions.mask_candidates import LEAST_SCORE
from bev_perception.recordings.images import ImageRecording
from bev_perception.results.instances.instances import Instances
from bev_perception.seam.requests import BenchRequest, Case
from bev_perception.sensors.image import RawImage

_THRESHOLD = 0.05
"""The score threshold of all timed runs, which is that of COCO's results."""
_CAMERAS = 6
_SIZE = 1600, 900
"""Unless the user names rigs or a bag, one camera of this size is timed, and then all of them."""
_SEEDED_CANDIDATES = 1200
"""About this many of a seeded SOLOv2's logits score enough to be candidates, in one example."""
SEEDED = {
    "solov2": InstanceConfig(architecture="solov2", classes=coco.CONTIGUOUS),
    "faster_rcnn": InstanceConfig(architecture="faster_rcnn", classes=coco.BY_ID),
}
"""The configurations of the models that `bench` can make with random weights."""


@torch.no_grad()
def seeded_instances(config: InstanceConfig) -> SoloV2 | FasterRcnn:
    """Return a network of random weights, scaled so that some hundred candidates score enough."""
    network = seeded(network_of(config))
    if isinstance(network, SoloV2):
        _scale_solov2(network)
    else:
        network.rpn.head.bbox_pred.weight.mul_(0.3)
        network.roi_heads.box_predictor.cls_score.weight.mul_(3)
    return network


def _scale_solov2(network: SoloV2) -> None:
    """Centre the head's weights, and shift its logits so that enough cells are candidates."""
    head = network.mask_head
    for layer in head.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.weight.sub_(layer.weight.mean((1, 2, 3), keepdim=True))

    roughly_normalised = texture((256, 160), 0) / 58 - 2
    example = torch.tensor(roughly_normalised, dtype=torch.float32).permute(2, 0, 1)[None]
    heads, _ = SoloBaseline(network, "cpu", half=False).maps(example)
    logits = torch.cat([grid[0].flatten(1) for grid in heads[0::2]], 1)  # This is [class, cell].

    # Standardise the logits, and then move the last that is to pass onto the candidates' threshold.
    spread = logits.std(1).mean()
    centred = logits - logits.mean(1, keepdim=True)
    last_passing = centred.flatten().topk(_SEEDED_CANDIDATES).values[-1] / spread
    head.conv_cls.bias.sub_(logits.mean(1)).div_(spread).add_(logit(LEAST_SCORE) - last_passing)
    head.conv_cls.weight.div_(spread)


def write_seeded(name: str, target: Path) -> None:
    """Write the model of this name in `SEEDED`, with random weights."""
    write_model(seeded_instances(SEEDED[name]), target)


def benchmark(folder: ModelFolder, request: BenchRequest) -> tuple[Engine, list[Case]]:
    """Time a model and its baselines on each rig's images. Return the engine and the cases."""
    config = read_config(folder)
    if config.architecture == "faster_rcnn":
        # The baseline needs it, and its absence should not come to light only after the timing.
        with extras.installed_by(extras.TORCHVISION):
            import_module("torchvision")
    rigs = _rig_images(request)
    detector = InstanceDetector.load(folder.path, max(map(len, rigs)), request.engine)

    cases = []
    results = []
    for images in rigs:
        case, instances = _time_detector(detector, folder.metadata.name, images, request.seconds)
        cases.append(case)
        results.append(instances)
    cases[0]["scene"] = instance_scene([RawImage(rgb) for rgb in rigs[0]], _THRESHOLD)

    network = load_stored_weights(network_of(config), folder)
    device = baseline_device(detector.engine)
    warm_ups = 3 if device == "cuda" else 2
    for name, baseline in _each_baseline(network, device):
        run = partial(baseline, threshold=_THRESHOLD)
        for case, images, ours in zip(cases, rigs, results, strict=True):
            [theirs, *_], ms = timed(run, repeat(images), warm_ups, request.seconds)
            add_baseline(case, name, ms, min(map(recovered_in_2d, theirs, ours)))
    return detector.engine, cases


def _time_detector(
    detector: InstanceDetector, model_name: str, images: list[Array], seconds: float
) -> tuple[Case, list[Instances]]:
    """Time the detector on one rig's images. Return the case, and the instances in each image."""
    raw_images = [RawImage(rgb) for rgb in images]
    detect = partial(detector.detect, score_threshold=_THRESHOLD)
    [results, _], ms = timed(detect, repeat(raw_images), 2, seconds)

    cameras = len(images)
    width, height = raw_images[0].size
    case = figures(f"{model_name}, {cameras} x {width}x{height} raw", ms)
    case |= gpu_memory(detector.engine)
    case["instances"] = [len(instances) for instances in results]
    if cameras in (1, detector.batch):  # Only then are the images exactly one batch.
        _, network = detector.programs_for((width, height), cameras)
        case["stages_ms"] = breakdown(network.programs)
    return case, results


def _each_baseline(
    network: SoloV2 | FasterRcnn, device: str
) -> Iterator[tuple[str, SoloBaseline | TorchvisionBaseline]]:
    """Yield the network's baseline with its name: eager, and then compiled if it can be."""
    half = device == "cuda"
    precision = "FP16" if half else "FP32"
    baseline: SoloBaseline | TorchvisionBaseline
    if isinstance(network, SoloV2):
        baseline = SoloBaseline(network, device, half)
    else:
        baseline = TorchvisionBaseline(network, device, half)
    compilable = can_compile(device)
    yield f"eager {precision} {baseline.name}", baseline
    if compilable:
        baseline.compile()
        yield f"compiled {precision} {baseline.name}", baseline


def _rig_images(request: BenchRequest) -> list[list[Array]]:
    """Return the RGB images of each rig to time: those of any bag, and then synthetic ones."""
    rigs = []
    synthetic_rigs = request.rigs
    if request.bag:
        recorded = _recorded_images(request.bag)
        rigs += [recorded[:1], recorded]
    elif not synthetic_rigs:
        synthetic_rigs = [(1, _SIZE), (_CAMERAS, _SIZE)]
    for cameras, size in synthetic_rigs:
        rigs.append([texture(size, seed) for seed in range(cameras)])
    return rigs


def _recorded_images(path: Path) -> list[Array]:
    """Return six RGB images of one size from the start of a bag, with repeats if it has too few."""
    with Bag(path) as bag:
        frames = ImageRecording(bag, InstanceSettings())
        images = [frame.image for frame in islice(frames, _CAMERAS)]
    if not images:
        raise PerceptionError(f"{path} gave no image: `bev-perception replay` says why")
    decoded = (image.decoded() for image in images if image.size == images[0].size)
    rgb_images = [raw.pixels.take(raw.rgb_channels, axis=2) for raw in decoded]
    return list(islice(cycle(rgb_images), _CAMERAS))
