"""From an official BEVDet checkpoint, or a network in memory, to a model folder."""

import logging
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from bev_perception.atomic import require_unused, staged
from bev_perception.bevdet.config import FAMILY, OFFICIAL, read_config
from bev_perception.engines.model_folder import (
    METADATA_FILE,
    WEIGHTS_FILE,
    Metadata,
    ModelFolder,
    Port,
)
from bev_perception.errors import PerceptionError
from bev_perception.networks.bevdet import BevDet
from bev_perception.networks.checkpoint import listed, misfits, read_tensors
from bev_perception.networks.export import export_stage

logger = logging.getLogger(__name__)
_PATTERN_SIZE = 4099  # A prime, so that it never lines up with rows or channels.


def load_official(checkpoint: Path) -> tuple[str, BevDet]:
    """The name of the official configuration that the checkpoint fits, and its network."""
    tensors = read_tensors(checkpoint)
    with torch.device("meta"):
        faults = {name: misfits(tensors, BevDet(config)) for name, config in OFFICIAL.items()}
    name = min(faults, key=lambda name: len(faults[name]))
    if faults[name]:
        raise PerceptionError(
            f"{checkpoint} fits no official BEVDet configuration. Against the closest, {name}:"
            + listed(faults[name])
        )
    if broken := [key for key, value in tensors.items() if not value.isfinite().all()]:
        raise PerceptionError(f"{checkpoint} has NaN or infinite weights in:{listed(broken)}")
    network = BevDet(OFFICIAL[name])
    network.load_state_dict(tensors)
    return name, network.eval()


def load_network(model: ModelFolder) -> BevDet:
    network = BevDet(read_config(model))
    try:
        network.load_state_dict(load_file(model.path / WEIGHTS_FILE))
    except (SafetensorError, RuntimeError) as error:
        raise PerceptionError(f"{model.path / WEIGHTS_FILE} is damaged: {error}") from error
    return network.eval()


def _smallest(tensor: torch.Tensor) -> torch.Tensor:
    """In FP16, if that loses nothing."""
    lossless = tensor.is_floating_point() and torch.equal(tensor.half().float(), tensor)
    return tensor.half() if lossless else tensor


def write_model(network: BevDet, name: str, target: Path) -> None:
    require_unused(target)
    config = network.config
    (width, height), (cells_x, cells_y) = config.input_size, config.grid.cells
    noise = np.random.default_rng(0).standard_normal(_PATTERN_SIZE, np.float32)

    image_inputs = {"images": (Port(shape=(height, width, 3)), noise)}
    if config.camera_aware:
        typical = network.get_buffer("img_view_transformer.depth_net.bn.running_mean").numpy()
        image_inputs["descriptors"] = Port(shape=typical.shape, precise=True), typical
    pooled = Port(shape=(cells_y, cells_x, config.bev_channels))
    stacked = Port(shape=(cells_y, cells_x, config.bev_channels * (1 + config.past_frames)))
    stages = {
        "image": (image_inputs, ["depth_logits", "context"]),
        "pre_process": ({"pooled": (pooled, noise)}, ["current"]),
        "bev": ({"stacked": (stacked, abs(noise))}, ["heatmap", "regression"]),
    }
    if not config.past_frames:
        del stages["pre_process"]

    with staged(target) as folder:
        folder.mkdir()
        signatures, merged = {}, network.for_export()
        for stage, ports in stages.items():
            logger.info("Exporting the %s stage of %s", stage, name)
            signatures[stage] = export_stage(folder, merged, stage, *ports)
        weights = {key: _smallest(value) for key, value in network.state_dict().items()}
        (folder / WEIGHTS_FILE).write_bytes(save(weights))
        metadata = Metadata(family=FAMILY, name=name, config=config.model_dump(), stages=signatures)
        (folder / METADATA_FILE).write_text(metadata.model_dump_json(indent=2))
