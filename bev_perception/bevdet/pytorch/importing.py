"""From an official BEVDet checkpoint, or a network in memory, to a model folder."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from torch import Tensor

from bev_perception.bevdet.config import FAMILY, OFFICIAL, read_config
from bev_perception.bevdet.pytorch.bevdet import BevDet
from bev_perception.engines.model_folder import ModelFolder, Port
from bev_perception.networks.checkpoint import fitted, with_stored_weights
from bev_perception.networks.export import NOISE, StageExport, new_model


def load_official(checkpoint: Path, tensors: Mapping[str, Tensor]) -> tuple[str, BevDet]:
    """The name of the official configuration that the checkpoint fits, and its network."""
    makers = {name: partial(BevDet, config) for name, config in OFFICIAL.items()}
    return fitted(checkpoint, tensors, makers)


def load_network(model: ModelFolder) -> BevDet:
    return with_stored_weights(BevDet(read_config(model)), model)


def write_model(network: BevDet, name: str, target: Path) -> None:
    config = network.config
    (width, height), (cells_x, cells_y) = config.input_size, config.grid.cells

    image_inputs = {"images": (Port(shape=(height, width, 3)), NOISE)}
    if config.camera_aware:
        typical = network.get_buffer("img_view_transformer.depth_net.bn.running_mean").numpy()
        image_inputs["descriptors"] = Port(shape=typical.shape, precise=True), typical
    pooled = Port(shape=(cells_y, cells_x, config.bev_channels))
    stacked = Port(shape=(cells_y, cells_x, config.bev_channels * (1 + config.past_frames)))
    ports = {
        "image": (image_inputs, ["depth_logits", "context"]),
        "pre_process": ({"pooled": (pooled, NOISE)}, ["current"]),
        "bev": ({"stacked": (stacked, abs(NOISE))}, ["heatmap", "regression"]),
    }
    if not config.past_frames:
        del ports["pre_process"]

    merged = network.for_export()
    stages = [StageExport(key, merged, *ports[key], f"{key}_stage") for key in ports]
    with new_model(target, FAMILY, name, config, network, stages):
        pass
