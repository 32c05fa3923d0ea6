"""Loads BEVDet from an official checkpoint or a model folder, and writes it as a folder."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from torch import Tensor

from bev_perception.bevdet.config import FAMILY, OFFICIAL, read_config
from bev_perception.bevdet.pytorch.bevdet import BevDet
from bev_perception.engines.model_folder import ModelFolder, Port
from bev_perception.networks.checkpoint import load_fitting_network, load_stored_weights
from bev_perception.networks.export import NOISE, StageExport, new_model


def load_official(checkpoint: Path, tensors: Mapping[str, Tensor]) -> tuple[str, BevDet]:
    """Return the name of the official configuration that a checkpoint fits, and its network."""
    makers = {name: partial(BevDet, config) for name, config in OFFICIAL.items()}
    return load_fitting_network(checkpoint, tensors, makers)


def load_network(model: ModelFolder) -> BevDet:
    """Return the PyTorch network of a model folder, with its weights."""
    return load_stored_weights(BevDet(read_config(model)), model)


def write_model(network: BevDet, name: str, target: Path) -> None:
    """Write a network as a new model folder."""
    with new_model(target, FAMILY, name, network.config, network, _stages(network)):
        pass  # BEVDet has no further files.


def _stages(network: BevDet) -> list[StageExport]:
    """Describe the stages to export. Each input has a port, and the pattern of its self-check."""
    config = network.config
    width, height = config.input_size
    cells_x, cells_y = config.grid.cells
    merged = network.for_export()

    inputs = {"images": (Port(shape=(height, width, 3)), NOISE)}
    if config.camera_aware:
        typical = network.get_buffer("img_view_transformer.depth_net.bn.running_mean").numpy()
        inputs["descriptors"] = Port(shape=typical.shape, precise=True), typical
    stages = [StageExport("image", merged, inputs, ["depth_logits", "context"], "image_stage")]

    if config.past_frames:
        pooled = Port(shape=(cells_y, cells_x, config.bev_channels))
        inputs = {"pooled": (pooled, NOISE)}
        stages.append(StageExport("pre_process", merged, inputs, ["current"], "pre_process_stage"))

    stacked = Port(shape=(cells_y, cells_x, config.bev_channels * (1 + config.past_frames)))
    inputs = {"stacked": (stacked, abs(NOISE))}
    stages.append(StageExport("bev", merged, inputs, ["heatmap", "regression"], "bev_stage"))
    return stages
