"""The optimiser and its schedule, which take a network through one step of training at a time."""

from collections.abc import Callable
from typing import Any, Protocol

import torch
from torch import Tensor, nn

StepLosses = Callable[[int], dict[str, Tensor]]
"""A function from a step's number to its losses by name, whose sum is minimised.

For a resumed run to equal an unbroken one, its random choices must follow from that number.
"""

_WEIGHT_DECAY = 0.05
_ADAM_BETAS = 0.9, 0.98
_LARGEST_GRADIENT_NORM = 5
_FIRST_LOSS_SCALE = 256
"""The factor on the loss with which mixed precision starts on a GPU."""
_WARM_UP_SHARE = 0.03
"""The first share of a run, in which the learning rate rises from zero."""
_DECAY_SHARE = 0.6
"""The last share of a run, in which the learning rate falls to zero."""


class Recipe(Protocol):
    """The options of a run, as a `Record` that has these two fields beside its family's own.

    A checkpoint stores all of them, and resumes only a run that has the same.
    """

    @property
    def steps(self) -> int: ...

    @property
    def learning_rate(self) -> float:
        """The highest learning rate of the schedule."""

    def model_dump(self) -> dict[str, Any]: ...

    @classmethod
    def model_validate(cls, values: Any, /) -> "Recipe": ...


def training_device() -> str:
    """Return "cuda" if PyTorch has a GPU, and otherwise "cpu"."""
    return "cuda" if torch.cuda.is_available() else "cpu"


class Trainer:
    """The state of a run, all of which goes into its checkpoint."""

    def __init__(self, recipe: Recipe, network: nn.Module, device: str) -> None:
        """Start a run. The network must already be on the device, and in training mode."""
        self.recipe = recipe
        self.network = network
        self.step = 0
        """The number of steps that have been taken."""
        self._optimiser = _make_optimiser(network)
        self._scaler = torch.amp.GradScaler(
            device, init_scale=_FIRST_LOSS_SCALE, enabled=device == "cuda"
        )

    @property
    def parts(self) -> dict[str, nn.Module | torch.optim.Optimizer | torch.amp.GradScaler]:
        """The objects whose state a checkpoint holds, by their keys in it."""
        return {"network": self.network, "optimiser": self._optimiser, "scaler": self._scaler}

    def advance(self, step_losses: StepLosses) -> dict[str, Tensor]:
        """Take one step, and return its losses."""
        for group in self._optimiser.param_groups:
            group["lr"] = self._learning_rate()
        self._optimiser.zero_grad()
        losses = step_losses(self.step)
        total = torch.stack(list(losses.values())).sum()
        self._scaler.scale(total).backward()
        self._scaler.unscale_(self._optimiser)
        nn.utils.clip_grad_norm_(self.network.parameters(), _LARGEST_GRADIENT_NORM)
        self._scaler.step(self._optimiser)
        self._scaler.update()
        self.step += 1
        return losses

    def _learning_rate(self) -> float:
        """Return this step's rate, on a schedule that rises, holds and falls in straight lines."""
        progress = (self.step + 0.5) / self.recipe.steps
        rising = progress / _WARM_UP_SHARE
        falling = (1 - progress) / _DECAY_SHARE
        return self.recipe.learning_rate * min(rising, 1, falling)


def _make_optimiser(network: nn.Module) -> torch.optim.Optimizer:
    """Return AdamW, with weight decay on all but the biases and the norms."""
    weights = [parameter for parameter in network.parameters() if parameter.ndim > 1]
    biases_and_norms = [parameter for parameter in network.parameters() if parameter.ndim <= 1]
    groups = [
        {"params": weights, "weight_decay": _WEIGHT_DECAY},
        {"params": biases_and_norms, "weight_decay": 0},
    ]
    return torch.optim.AdamW(groups, betas=_ADAM_BETAS, fused=True)
