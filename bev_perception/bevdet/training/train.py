"""The training loop, from a recipe to a model folder."""

import io
import logging
import math
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import nn
from tqdm import trange

from bev_perception.atomic import require_unused, written_atomically
from bev_perception.bevdet.geometry import HEIGHT_DESCRIPTOR
from bev_perception.bevdet.pytorch.bevdet import BevDet
from bev_perception.bevdet.pytorch.importing import load_network, write_model
from bev_perception.bevdet.training.batches import Batches
from bev_perception.bevdet.training.losses import losses
from bev_perception.bevdet.training.recipe import COMPACT, Recipe
from bev_perception.bevdet.training.recordings import config_to_learn, prepare
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.errors import PerceptionError

logger = logging.getLogger(__name__)
CHECKPOINT_SECONDS = 60.0
_REPORT_STEPS = 50
_COMPILED_STEPS = 5000
"""A run of this length on a GPU repays the minute or two that compiling takes."""


class Trainer:
    """The state of a run, all of which goes into its checkpoint."""

    def __init__(self, recipe: Recipe, network: BevDet, device: str) -> None:
        self.recipe, self.step = recipe, 0
        self.network = network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        for layer in network.modules():
            if isinstance(layer, nn.BatchNorm1d):
                # One rig's camera parameters have no variance to normalise by.
                layer.eval().requires_grad_(False)
        weights = [parameter for parameter in network.parameters() if parameter.ndim > 1]
        others = [parameter for parameter in network.parameters() if parameter.ndim <= 1]
        groups = [{"params": weights, "weight_decay": 0.05}, {"params": others, "weight_decay": 0}]
        self._optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
        self._scaler = torch.amp.GradScaler(device, init_scale=256, enabled=device == "cuda")
        self._losses = losses
        if device == "cuda" and recipe.steps >= _COMPILED_STEPS and find_spec("triton"):
            self._losses = torch.compile(losses, dynamic=False, mode="reduce-overhead")

    def advance(self, batches: Batches) -> dict[str, torch.Tensor]:
        progress = (self.step + 0.5) / self.recipe.steps
        for group in self._optimiser.param_groups:
            group["lr"] = self.recipe.learning_rate * min(progress / 0.03, 1, (1 - progress) / 0.6)
        batch = batches.draw(np.random.default_rng(self.step), self.recipe.clips)
        self._optimiser.zero_grad()
        torch.compiler.cudagraph_mark_step_begin()
        parts = self._losses(self.network, batch)
        self._scaler.scale(torch.stack(list(parts.values())).sum()).backward()
        self._scaler.unscale_(self._optimiser)
        nn.utils.clip_grad_norm_(self.network.parameters(), 5)
        self._scaler.step(self._optimiser)
        self._scaler.update()
        self.step += 1
        return parts

    def save(self, path: Path) -> None:
        state = {name: part.state_dict() for name, part in self._parts().items()}
        content = io.BytesIO()  # PyTorch's own error for a full disk does not name the cause.
        torch.save(state | {"recipe": self.recipe.model_dump_json(), "step": self.step}, content)
        with written_atomically(path) as draft:
            draft.write_bytes(content.getbuffer())

    def resume(self, path: Path) -> None:
        try:
            state = torch.load(path, "cpu", weights_only=True)
            recipe = Recipe.model_validate_json(state["recipe"])
        except Exception as error:  # Each way of being damaged has its own.
            raise PerceptionError(
                f"{path} is damaged, or is not of `train`: move it away to start again"
            ) from error
        if recipe != self.recipe:
            raise PerceptionError(
                f"{path} is of a run with other options: repeat those, or remove it"
            )
        for name, part in self._parts().items():
            if state[name]:  # A run on the CPU has no scaler.
                part.load_state_dict(state[name])
        self.step = state["step"]
        logger.info("Resuming from step %d", self.step)

    def _parts(self) -> dict[str, nn.Module | torch.optim.Optimizer | torch.amp.GradScaler]:
        return {"network": self.network, "optimiser": self._optimiser, "scaler": self._scaler}


def train(recipe: Recipe, target: Path) -> None:
    """Run again with the same arguments to resume."""
    require_unused(target)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.benchmark = True
    start = ModelFolder(recipe.start) if recipe.start else None
    trainer = Trainer(recipe, load_network(start) if start else _untrained(), device)
    checkpoint = target.resolve().with_name(f"{target.resolve().name}.checkpoint")
    if checkpoint.exists():
        trainer.resume(checkpoint)
    logger.info("Training on the %s", "GPU" if device == "cuda" else "CPU, which is slow")
    with tempfile.TemporaryDirectory(prefix="bev-perception-") as scratch:
        trainer.network.config = config = config_to_learn(recipe, trainer.network.config)
        recordings = prepare(recipe, config, Path(scratch))
        _run(trainer, Batches(recordings, config, device), checkpoint)

    network = trainer.network.to("cpu", memory_format=torch.contiguous_format).eval()
    for parameter in network.parameters():
        if parameter.ndim == 4:  # GPUs run convolutions in FP16, and this halves their file.
            parameter.data = parameter.data.half().float()
    write_model(
        network, f"{start.metadata.name}, fine-tuned" if start else "bevdet-compact-4d", target
    )
    checkpoint.unlink()


def _untrained() -> BevDet:
    torch.manual_seed(0)
    network = BevDet(COMPACT)
    nn.init.constant_(network.pts_bbox_head.branch("heatmap").get_parameter("1.bias"), -4.6)
    # All views look alike, so of all that describes a camera only its height is let through.
    camera_norm = network.get_submodule("img_view_transformer.depth_net.bn")
    with torch.no_grad():
        camera_norm.get_parameter("weight").zero_()[HEIGHT_DESCRIPTOR] = 2
        camera_norm.get_buffer("running_mean")[HEIGHT_DESCRIPTOR] = 1.4
    return network


def _run(trainer: Trainer, batches: Batches, checkpoint: Path) -> None:
    saved_at, steps = time.monotonic(), trainer.recipe.steps
    progress = trange(
        trainer.step, steps, desc="Training", initial=trainer.step, total=steps, mininterval=1
    )
    for step in progress:
        parts = trainer.advance(batches)
        due = time.monotonic() - saved_at > CHECKPOINT_SECONDS or trainer.step == steps
        if due or step % _REPORT_STEPS == 0:  # Reading a loss waits for the GPU.
            values = {name: loss.item() for name, loss in parts.items()}
            if not math.isfinite(sum(values.values())):
                raise PerceptionError(f"training diverged by step {step}: lower --learning-rate")
            progress.set_postfix(values, refresh=False)
        if due:
            trainer.save(checkpoint)
            saved_at = time.monotonic()
