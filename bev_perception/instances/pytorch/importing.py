"""From a checkpoint of mmdet's SOLOv2 or torchvision's Faster R-CNN to a model folder."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor

from bev_perception.engines.model_folder import Port
from bev_perception.errors import PerceptionError
from bev_perception.instances import coco
from bev_perception.instances.config import CANDIDATES, FAMILY, GRIDS, InstanceConfig
from bev_perception.instances.pytorch.faster_rcnn import FasterRcnn, FeaturesStage, RegionsStage
from bev_perception.instances.pytorch.solov2 import DynamicConvolution, SoloV2
from bev_perception.networks.checkpoint import fitted
from bev_perception.networks.export import NOISE, StageExport, new_model
from bev_perception.ops.regions.roi_align import BINS
from bev_perception.seam.requests import ImportRequest
from bev_perception.validation import validated

_CHECKED_SIZE = 128, 192
_LEVELS = [f"level{index}" for index in range(4)]


def import_checkpoint(request: ImportRequest) -> str:
    """Write the model folder, and return the model's name."""
    options = dict(request.options)
    names = request.class_names
    if "classes" in options:
        names = _read_class_names(options.pop("classes").expanduser())
    if "side_limits" in options:
        options["side_limits"] = sorted(options["side_limits"], reverse=True)
    network = load_instances(request.checkpoint, request.tensors, names, **options)
    return write_model(network, request.target)


def _read_class_names(file: Path) -> list[str]:
    try:
        lines = file.read_text("utf-8-sig").splitlines()
    except UnicodeError as error:
        raise PerceptionError(f"{file} is not UTF-8 text") from error
    names = [line.strip() for line in lines if line.strip()]
    if not names:
        raise PerceptionError(f"{file} names no class")
    return names


def load_instances(
    checkpoint: Path, tensors: Mapping[str, Tensor], names: Sequence[str] = (), **options: object
) -> SoloV2 | FasterRcnn:
    """Depths, widths and the number of classes are read from the keys and shapes."""
    current = {_respelt(key): value for key, value in tensors.items()}

    def rows(key: str, default: int) -> int:
        return len(current[key]) if key in current and current[key].ndim else default

    def count(pattern: str) -> int:
        return max(sum(bool(re.search(pattern, key)) for key in current), 1)

    solo = any(key.startswith("mask_head.") for key in current)
    values: dict[str, object] = {
        "architecture": "solov2" if solo else "faster_rcnn",
        "backbone_blocks": [count(rf"layer{n}\.\d+\.conv1\.weight") for n in range(1, 5)],
        "basic_blocks": not any(key.endswith("layer1.0.conv3.weight") for key in current),
    }
    if solo:
        classes, width = (
            rows("mask_head.conv_cls.bias", 80),
            rows("mask_head.cls_convs.0.gn.bias", 512),
        )
        values |= {
            "tower_depth": count(r"cls_convs\.\d+\.conv\.weight"),
            "tower_channels": width,
            "mask_channels": rows("mask_head.conv_kernel.bias", 256),
            "side_limits": (1333, 800) if width > 256 else (768, 448),
        }
    else:
        classes = rows("roi_heads.box_predictor.cls_score.bias", 91) - 1
        published = classes == len(coco.BY_ID) and current.keys() != tensors.keys()
        values["norm_epsilon"] = 0 if published else 1e-5

    if names and len(names) != classes:
        raise PerceptionError(
            f"{checkpoint} has {classes} classes besides any background, and {len(names)} are named"
        )
    known = coco.CONTIGUOUS if solo else coco.BY_ID
    numbered = [f"class_{index + (not solo)}" for index in range(classes)]
    values["classes"] = names or (known if classes == len(known) else numbered)
    config = validated(InstanceConfig, values | options, checkpoint)
    return fitted(checkpoint, current, {config.architecture: lambda: network_of(config)})[1]


def network_of(config: InstanceConfig) -> SoloV2 | FasterRcnn:
    return SoloV2(config) if config.architecture == "solov2" else FasterRcnn(config)


def _respelt(key: str) -> str:
    """As torchvision has spelt it since 0.13."""
    key = re.sub(r"(_blocks\.\d)\.(weight|bias)$", r"\1.0.\2", key)
    return re.sub(r"^(rpn\.head\.conv)\.(weight|bias)$", r"\1.0.0.\2", key)


@torch.no_grad()
def write_model(network: SoloV2 | FasterRcnn, target: Path) -> str:
    """Returns the model's name."""
    config, width = network.config, network.config.pyramid_channels
    images = {"images": (Port(shape=(*_CHECKED_SIZE, 3), free_axes=(0, 1)), NOISE)}
    if isinstance(network, SoloV2):
        places = Port(shape=(*(side // 32 for side in _CHECKED_SIZE), 8), free_axes=(0, 1))
        grids = {f"grid{i}": (Port(shape=(n, n, width + 8)), NOISE) for i, n in enumerate(GRIDS)}
        heads = [f"{kind}{i}" for i in range(len(GRIDS)) for kind in ("logits", "kernels")]
        factors = {
            "kernels": (Port(shape=(CANDIDATES, config.mask_channels)), NOISE),
            "features": (Port(shape=(64, config.mask_channels), free_axes=(0,)), NOISE[1:]),
        }
        copy, inputs = network.for_export(), images | {"coordinates": (places, NOISE)}
        stages = [
            StageExport("features", copy, inputs, [*_LEVELS, "mask_features"], "features_stage"),
            StageExport("towers", copy, grids, heads, "towers_stage"),
            StageExport("masks", DynamicConvolution(), factors, ["logits"]),
        ]
    else:
        pooled = {"pooled": (Port(shape=(1, 1, BINS**2 * width)), NOISE)}
        outputs = [*_LEVELS, *(f"anchors{index}" for index in range(5))]
        stages = [
            StageExport("features", FeaturesStage(network), images, outputs),
            StageExport("regions", RegionsStage(network), pooled, ["predictions"]),
        ]
    depth = 2 + sum(config.backbone_blocks) * (2 if config.basic_blocks else 3)
    name = f"{config.architecture}{'-light' * (config.tower_channels <= 256)}-r{depth}"
    with new_model(target, FAMILY, name, config, network, stages):
        return name
