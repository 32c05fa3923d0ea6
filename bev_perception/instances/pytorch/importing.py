"""Makes a model folder from a checkpoint of mmdet's SOLOv2 or torchvision's Faster R-CNN."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor

from bev_perception.engines.model_folder import Port
from bev_perception.errors import PerceptionError
from bev_perception.instances import coco
from bev_perception.instances.config import CANDIDATES, FAMILY, GRIDS, STRIDES, InstanceConfig
from bev_perception.instances.pytorch.faster_rcnn import FasterRcnn, FeaturesStage, RegionsStage
from bev_perception.instances.pytorch.solov2 import PADDED_COORDINATES, DynamicConvolution, SoloV2
from bev_perception.networks.checkpoint import load_fitting_network
from bev_perception.networks.export import NOISE, StageExport, new_model
from bev_perception.ops.regions.roi_align import BINS
from bev_perception.seam.requests import ImportRequest
from bev_perception.validation import validated

_CHECKED_SIZE = 128, 192
"""The height and width of the images with which the features stage is exported and checked."""
_CHECKED_PIXELS = 64
"""The number of pixels with which SOLOv2's masks stage is exported and checked."""
_LEVELS = [f"level{index}" for index in range(len(STRIDES))]
_LIGHT_TOWER_CHANNELS = 256
"""SOLOv2 is of mmdet's light kind, for smaller images, if its towers are no wider than this."""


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
    """Return the names in a text file that has one on each line."""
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
    """Return the network with a checkpoint's tensors, and with these `names` for its classes.

    Depths, widths and the number of classes are read from the keys and shapes. `options` are fields
    of `InstanceConfig`, and override what is read.
    """
    state = {_respelt(key): value for key, value in tensors.items()}
    values = _backbone_values(state)
    if any(key.startswith("mask_head.") for key in state):
        values |= _solov2_values(state)
        count = _length(state, "mask_head.conv_cls.bias", default=len(coco.CONTIGUOUS))
        default_names = _default_names(count, coco.CONTIGUOUS, first_number=0)
    else:
        biases = "roi_heads.box_predictor.cls_score.bias"
        count = _length(state, biases, default=len(coco.BY_ID) + 1) - 1  # One is the background.
        default_names = _default_names(count, coco.BY_ID, first_number=1)
        # torchvision's published COCO weights have the old keys, and need an epsilon of zero.
        published = count == len(coco.BY_ID) and state.keys() != tensors.keys()
        values |= {"architecture": "faster_rcnn", "norm_epsilon": 0 if published else 1e-5}

    if names and len(names) != count:
        raise PerceptionError(
            f"{checkpoint} has {count} classes besides any background, and {len(names)} are named"
        )
    values["classes"] = names or default_names
    config = validated(InstanceConfig, values | options, checkpoint)
    _, network = load_fitting_network(
        checkpoint, state, {config.architecture: lambda: network_of(config)}
    )
    return network


def network_of(config: InstanceConfig) -> SoloV2 | FasterRcnn:
    """Return an untrained network of this configuration."""
    return SoloV2(config) if config.architecture == "solov2" else FasterRcnn(config)


def _respelt(key: str) -> str:
    """Return a key as torchvision has spelt it since 0.13."""
    key = re.sub(r"(_blocks\.\d)\.(weight|bias)$", r"\1.0.\2", key)
    return re.sub(r"^(rpn\.head\.conv)\.(weight|bias)$", r"\1.0.0.\2", key)


def _backbone_values(state: Mapping[str, Tensor]) -> dict[str, object]:
    """Return the fields of the configuration that describe the ResNet."""
    blocks = [_count_layers(state, rf"layer{layer}\.\d+\.conv1\.weight") for layer in (1, 2, 3, 4)]
    has_bottlenecks = any(key.endswith("layer1.0.conv3.weight") for key in state)
    return {"backbone_blocks": blocks, "basic_blocks": not has_bottlenecks}


def _solov2_values(state: Mapping[str, Tensor]) -> dict[str, object]:
    """Return the fields of the configuration that are particular to SOLOv2."""
    tower_channels = _length(state, "mask_head.cls_convs.0.gn.bias", default=512)
    is_light = tower_channels <= _LIGHT_TOWER_CHANNELS
    return {
        "architecture": "solov2",
        "tower_depth": _count_layers(state, r"cls_convs\.\d+\.conv\.weight"),
        "tower_channels": tower_channels,
        "mask_channels": _length(state, "mask_head.conv_kernel.bias", default=256),
        "side_limits": (768, 448) if is_light else (1333, 800),
    }


def _length(state: Mapping[str, Tensor], key: str, default: int) -> int:
    """Return a tensor's length. If it has none, `load_fitting_network` will name the fault."""
    if key in state and state[key].ndim > 0:
        return len(state[key])
    return default


def _count_layers(state: Mapping[str, Tensor], pattern: str) -> int:
    """Count the keys that match, but give at least 1, so that loading names missing ones."""
    matches = [key for key in state if re.search(pattern, key)]
    return max(len(matches), 1)


def _default_names(count: int, coco_names: Sequence[str], first_number: int) -> Sequence[str]:
    """Return COCO's names for a model with as many classes, and numbers for any other."""
    if count == len(coco_names):
        return coco_names
    return [f"class_{first_number + index}" for index in range(count)]


@torch.no_grad()
def write_model(network: SoloV2 | FasterRcnn, target: Path) -> str:
    """Write the network as a model folder, and return the model's name."""
    images = Port(shape=(*_CHECKED_SIZE, 3), free_axes=(0, 1))
    if isinstance(network, SoloV2):
        stages = _solov2_stages(network, images)
    else:
        stages = _faster_rcnn_stages(network, images)
    name = _model_name(network.config)
    with new_model(target, FAMILY, name, network.config, network, stages):
        return name


def _model_name(config: InstanceConfig) -> str:
    """Return a name such as solov2-light-r18, which ends in the depth of the ResNet."""
    layers_per_block = 2 if config.basic_blocks else 3
    depth = 2 + sum(config.backbone_blocks) * layers_per_block
    light = "-light" if config.tower_channels <= _LIGHT_TOWER_CHANNELS else ""
    return f"{config.architecture}{light}-r{depth}"


def _solov2_stages(network: SoloV2, images: Port) -> list[StageExport]:
    config = network.config
    height, width = (side // STRIDES[-1] for side in _CHECKED_SIZE)
    coordinates = Port(shape=(height, width, PADDED_COORDINATES), free_axes=(0, 1))
    inputs = {"images": (images, NOISE), "coordinates": (coordinates, NOISE)}

    grids = {}
    heads = []
    for index, side in enumerate(GRIDS):
        grid = Port(shape=(side, side, config.pyramid_channels + PADDED_COORDINATES))
        grids[f"grid{index}"] = grid, NOISE
        heads += [f"logits{index}", f"kernels{index}"]

    kernels = Port(shape=(CANDIDATES, config.mask_channels))
    features = Port(shape=(_CHECKED_PIXELS, config.mask_channels), free_axes=(0,))
    factors = {"kernels": (kernels, NOISE), "features": (features, NOISE[1:])}

    exported = network.for_export()
    return [
        StageExport("features", exported, inputs, [*_LEVELS, "mask_features"], "features_stage"),
        StageExport("towers", exported, grids, heads, "towers_stage"),
        StageExport("masks", DynamicConvolution(), factors, ["logits"]),
    ]


def _faster_rcnn_stages(network: FasterRcnn, images: Port) -> list[StageExport]:
    anchor_maps = [f"anchors{index}" for index in range(len(_LEVELS) + 1)]
    outputs = [*_LEVELS, *anchor_maps]
    pooled = Port(shape=(1, 1, BINS**2 * network.config.pyramid_channels))
    return [
        StageExport("features", FeaturesStage(network), {"images": (images, NOISE)}, outputs),
        StageExport("regions", RegionsStage(network), {"pooled": (pooled, NOISE)}, ["predictions"]),
    ]
