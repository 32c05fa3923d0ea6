"""Times a 2D model and its baseline on the same images."""

from functools import partial
from importlib import import_module
from itertools import islice, repeat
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
    baseline_device,
    figures,
    gpu_memory,
    timed,
    with_baseline,
)
from bev_perception.engines.engine import Engine
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.errors import PerceptionError
from bev_perception.instances import coco
from bev_perception.instances.bench.agreement import recovered_in_2d
from bev_perception.instances.bench.baselines import SoloBaseline, TorchvisionBaseline
from bev_perception.instances.config import InstanceConfig, read_config
from bev_perception.instances.detector import InstanceDetector
from bev_perception.instances.pytorch.faster_rcnn import FasterRcnn
from bev_perception.instances.pytorch.importing import network_of, write_model
from bev_perception.instances.pytorch.solov2 import SoloV2
from bev_perception.instances.settings import InstanceSettings
from bev_perception.networks.checkpoint import with_stored_weights
from bev_perception.recordings.images import ImageRecording
from bev_perception.seam.requests import BenchRequest, Case
from bev_perception.sensors.image import RawImage

_THRESHOLD, _CAMERAS, _SIZE = 0.05, 6, (1600, 900)
SEEDED = {
    "solov2": InstanceConfig(architecture="solov2", classes=coco.CONTIGUOUS),
    "faster_rcnn": InstanceConfig(architecture="faster_rcnn", classes=coco.BY_ID),
}


@torch.no_grad()
def seeded_instances(config: InstanceConfig) -> SoloV2 | FasterRcnn:
    """Random weights, scaled so that some hundred candidates pass the thresholds."""
    network = seeded(network_of(config))
    if isinstance(network, SoloV2):
        head = network.mask_head
        for layer in (each for each in head.modules() if isinstance(each, torch.nn.Conv2d)):
            layer.weight.sub_(layer.weight.mean((1, 2, 3), keepdim=True))
        example = torch.tensor(texture((256, 160), 0) / 58 - 2, dtype=torch.float32)
        heads, _ = SoloBaseline(network, "cpu", half=False).maps(example.permute(2, 0, 1)[None])
        logits = torch.cat([grid[0].flatten(1) for grid in heads[::2]], 1)
        cut = (logits - logits.mean(1, keepdim=True)).flatten().topk(1200).values[-1] / logits.std(
            1
        ).mean()
        head.conv_cls.bias.sub_(logits.mean(1)).div_(logits.std(1).mean()).add_(logit(0.1) - cut)
        head.conv_cls.weight.div_(logits.std(1).mean())
    else:
        network.rpn.head.bbox_pred.weight.mul_(0.3)
        network.roi_heads.box_predictor.cls_score.weight.mul_(3)
    return network


def write_seeded(name: str, target: Path) -> None:
    write_model(seeded_instances(SEEDED[name]), target)


def benchmark(folder: ModelFolder, request: BenchRequest) -> tuple[Engine, list[Case]]:
    config = read_config(folder)
    if config.architecture == "faster_rcnn":
        with extras.installed_by(extras.TORCHVISION):
            import_module("torchvision")  # Not only after the timing.
    usual = [] if request.bag else [(1, _SIZE), (_CAMERAS, _SIZE)]
    rigs = [(recorded := _recorded(request.bag))[:1], recorded] if request.bag else []
    rigs += [[texture(size, seed) for seed in range(n)] for n, size in request.rigs or usual]
    detector = InstanceDetector.load(folder.path, max(map(len, rigs)), request.engine)
    cases, results, engine = [], [], detector.engine
    for images in rigs:
        raw, detect = [*map(RawImage, images)], partial(detector.detect, score_threshold=_THRESHOLD)
        [found, _], ms = timed(detect, repeat(raw), 2, request.seconds)
        name = "{}, {} x {}x{} raw".format(folder.metadata.name, len(raw), *raw[0].size)
        case = figures(name, ms) | gpu_memory(engine) | {"instances": [*map(len, found)]}
        if len(raw) in (1, detector.batch):
            case["stages_ms"] = breakdown(detector.built(raw[0].size, len(raw))[1].programs)
        cases.append(case)
        results.append(found)
    cases[0]["scene"] = instance_scene([*map(RawImage, rigs[0])], _THRESHOLD)

    network = with_stored_weights(network_of(config), folder)
    device = baseline_device(engine)
    half = device == "cuda"
    baseline = (
        SoloBaseline(network, device, half)
        if isinstance(network, SoloV2)
        else TorchvisionBaseline(network, device, half)
    )
    for mode in ["eager", "compiled"][: 1 + can_compile(device)]:
        if mode == "compiled":
            baseline.compile()
        name = f"{mode} {'FP16' if half else 'FP32'} {baseline.name}"
        for case, images, ours in zip(cases, rigs, results, strict=True):
            run = partial(baseline, threshold=_THRESHOLD)
            [theirs, *_], ms = timed(run, repeat(images), 2 + half, request.seconds)
            with_baseline(case, name, ms, min(map(recovered_in_2d, theirs, ours)))
    return engine, cases


def _recorded(path: Path) -> list[Array]:
    """RGB, of one size."""
    with Bag(path) as bag:
        frames = ImageRecording(bag, InstanceSettings())
        first = [frame.image for frame in islice(frames, _CAMERAS)]
    if not first:
        raise PerceptionError(f"{path} gave no image: `bev-perception replay` says why")
    decoded = (image.decoded() for image in first if image.size == first[0].size)
    alike = [raw.pixels.take(raw.rgb_channels, axis=2) for raw in decoded]
    return (alike * _CAMERAS)[:_CAMERAS]
