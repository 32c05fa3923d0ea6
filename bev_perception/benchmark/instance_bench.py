"""Times a 2D model and its baseline on the same images."""

import tempfile
import time
from functools import partial
from itertools import islice, repeat
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.special import logit

from bev_perception.arrays import Array
from bev_perception.bags.feeding import fed
from bev_perception.bags.instance_replay import image_topics
from bev_perception.bags.reader import Bag
from bev_perception.benchmark.agreement import recovered_in_2d
from bev_perception.benchmark.instance_baselines import SoloBaseline, TorchvisionBaseline
from bev_perception.benchmark.stand_ins import seeded, texture
from bev_perception.benchmark.timing import figures, timed
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.errors import PerceptionError
from bev_perception.instances import coco
from bev_perception.instances.config import InstanceConfig, read_config
from bev_perception.instances.detector import InstanceDetector
from bev_perception.instances.settings import InstanceSettings
from bev_perception.networks.checkpoint import with_stored_weights
from bev_perception.networks.faster_rcnn import FasterRcnn
from bev_perception.networks.instances_import import network_of, write_model
from bev_perception.networks.solov2 import SoloV2
from bev_perception.sensors.image import RawImage
from bev_perception.sensors.image_streams import ImageStreams

_THRESHOLD, _CAMERAS = 0.05, 6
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


def benchmark(model: str, bag: Path | None, engine: str, seconds: float) -> dict[str, Any]:
    """`model` is a folder, or a key of SEEDED."""
    images, cases, results = _images(bag), [], []
    with tempfile.TemporaryDirectory() as scratch:
        if config := SEEDED.get(model):
            write_model(seeded_instances(config), Path(model := f"{scratch}/model"))
        folder, start = ModelFolder(model), time.perf_counter()
        detector = InstanceDetector.load(model, _CAMERAS, engine)
        load_seconds, gpu = time.perf_counter() - start, detector.engine.gpu
        network = with_stored_weights(network_of(read_config(folder)), folder)
        for count in (1, _CAMERAS):
            detect, raw = (
                partial(detector.detect, score_threshold=_THRESHOLD),
                [*map(RawImage, images[:count])],
            )
            [found, _], ms = timed(detect, repeat(raw), 2, seconds)
            name = "{}, {} x {}x{} raw".format(folder.metadata.name, count, *raw[0].size)
            # Read before the baseline has touched the GPU.
            memory = gpu and gpu.used_bytes() / 1e6
            cases.append(
                figures(name, ms) | {"gpu_memory_mb": memory, "instances": [*map(len, found)]}
            )
            results.append(found)

    device = "cuda" if gpu and torch.cuda.is_available() else "cpu"
    half = device == "cuda"
    baseline = (
        SoloBaseline(network, device, half)
        if isinstance(network, SoloV2)
        else TorchvisionBaseline(network, device, half)
    )
    for case, ours in zip(cases, results, strict=True):
        [theirs, _], ms = timed(
            partial(baseline, threshold=_THRESHOLD), repeat(images[: len(ours)]), 2, seconds
        )
        case["baseline"] = f"{baseline.name} in {'FP16' if half else 'FP32'} on {device}"
        case["baseline_ms"] = float(np.median(ms))
        case["agreement"] = min(map(recovered_in_2d, theirs, ours))
    name = gpu.name if gpu else "CPU"
    return {"device": name, "engine": detector.engine.name, "load_s": load_seconds, "cases": cases}


def _images(path: Path | None) -> list[Array]:
    """RGB, of one size."""
    if path is None:
        return [texture((1600, 900), seed) for seed in range(_CAMERAS)]
    with Bag(path) as bag:
        frames = fed(bag, ImageStreams(image_topics(bag, InstanceSettings())))
        first = [frame.image for frame in islice(frames, _CAMERAS)]
    if not first:
        raise PerceptionError(f"{path} gave no image: `bev-perception replay` says why")
    decoded = (image.decoded() for image in first if image.size == first[0].size)
    alike = [raw.pixels.take(raw.rgb_channels, axis=2) for raw in decoded]
    return (alike * _CAMERAS)[:_CAMERAS]
