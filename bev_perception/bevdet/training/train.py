"""Trains BEVDet, from a recipe to a model folder."""

import logging
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from bev_perception.atomic import require_unused
from bev_perception.bevdet.geometry import HEIGHT_DESCRIPTOR
from bev_perception.bevdet.pytorch.bevdet import BevDet
from bev_perception.bevdet.pytorch.importing import load_network, write_model
from bev_perception.bevdet.training.batches import Batches
from bev_perception.bevdet.training.learned_rig import config_to_learn
from bev_perception.bevdet.training.losses import losses
from bev_perception.bevdet.training.recipe import COMPACT, Recipe
from bev_perception.bevdet.training.recordings import prepare
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.scratch import scratch_folder
from bev_perception.training.checkpoint import checkpoint_path, resume
from bev_perception.training.loop import run_steps
from bev_perception.training.trainer import StepLosses, Trainer, training_device

logger = logging.getLogger(__name__)

_STEPS_WORTH_COMPILING = 5000
"""The length of a run on a GPU that repays the minute or two that compiling takes."""
_FIRST_HEATMAP_LOGIT = -4.6
"""The bias with which an untrained heatmap starts, which is a score of 1 %."""
_TYPICAL_HEIGHT = 1.4
"""The metres that an untrained network subtracts from a camera's height."""
_HEIGHT_GAIN = 2
"""The factor by which it then multiplies the difference."""


def train(recipe: Recipe, target: Path) -> None:
    """Train a model, and write it as a new folder. Run again with the same arguments to resume."""
    require_unused(target)
    device = training_device()
    torch.backends.cudnn.benchmark = True
    network, name = _starting_network(recipe)
    trainer = make_trainer(recipe, network, device)
    checkpoint = checkpoint_path(target)
    if checkpoint.exists():
        resume(trainer, checkpoint)

    logger.info("Training on the %s", "GPU" if device == "cuda" else "CPU, which is slow")
    with scratch_folder() as scratch:
        network.config = config_to_learn(recipe, network.config)
        recordings = prepare(recipe, network.config, scratch)
        batches = Batches(recordings, network.config, device)
        run_steps(trainer, make_step_losses(recipe, network, batches), checkpoint)
        del batches  # Its images are mapped from the scratch files, or fill the GPU.

    _finish_for_export(network)
    write_model(network, name, target)
    checkpoint.unlink()


def make_trainer(recipe: Recipe, network: BevDet, device: str) -> Trainer:
    """Move a network to the device in training mode, and start a run with it."""
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    network.train()
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm1d):
            # One rig's camera parameters have no variance to normalise by.
            layer.eval().requires_grad_(False)
    return Trainer(recipe, network, device)


def make_step_losses(recipe: Recipe, network: BevDet, batches: Batches) -> StepLosses:
    """Return the function that draws a step's batch, and gives the network's losses on it."""
    batch_losses = losses
    worth_compiling = batches.device == "cuda" and recipe.steps >= _STEPS_WORTH_COMPILING
    if worth_compiling and find_spec("triton"):
        batch_losses = torch.compile(losses, dynamic=False, mode="reduce-overhead")

    def step_losses(step: int) -> dict[str, Tensor]:
        batch = batches.draw(np.random.default_rng(step), recipe.clips)
        torch.compiler.cudagraph_mark_step_begin()
        return batch_losses(network, batch)

    return step_losses


def _starting_network(recipe: Recipe) -> tuple[BevDet, str]:
    """Return the network to train, and the name that the trained model will have."""
    if not recipe.start:
        return _untrained_network(), "bevdet-compact-4d"
    start = ModelFolder(recipe.start)
    return load_network(start), f"{start.metadata.name}, fine-tuned"


def _untrained_network() -> BevDet:
    """Return the demo model's network with seeded weights."""
    torch.manual_seed(0)
    network = BevDet(COMPACT)
    heatmap_bias = network.pts_bbox_head.branch("heatmap").get_parameter("1.bias")
    nn.init.constant_(heatmap_bias, _FIRST_HEATMAP_LOGIT)
    # All views look alike, so of all that describes a camera only its height is let through.
    camera_norm = network.get_submodule("img_view_transformer.depth_net.bn")
    with torch.no_grad():
        gains = camera_norm.get_parameter("weight")
        gains.zero_()
        gains[HEIGHT_DESCRIPTOR] = _HEIGHT_GAIN
        camera_norm.get_buffer("running_mean")[HEIGHT_DESCRIPTOR] = _TYPICAL_HEIGHT
    return network


def _finish_for_export(network: BevDet) -> None:
    """Move a network to the CPU in inference mode, and round its convolutions to FP16."""
    network.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    network.eval()
    for parameter in network.parameters():
        if parameter.ndim == 4:  # GPUs run convolutions in FP16, and this halves their file.
            parameter.data = parameter.data.half().float()
