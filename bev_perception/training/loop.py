"""The training loop, which shows progress, stops at divergence and saves checkpoints."""

import logging
import math
import time
from collections.abc import Mapping
from pathlib import Path

from torch import Tensor

from bev_perception.errors import PerceptionError
from bev_perception.progress import progress_bar
from bev_perception.training.checkpoint import save_checkpoint
from bev_perception.training.trainer import StepLosses, Trainer

logger = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 60.0
_REPORT_STEPS = 50
"""The steps between two readings of the losses. Each reading waits for the GPU."""


def run_steps(trainer: Trainer, step_losses: StepLosses, checkpoint: Path) -> None:
    """Take the steps that remain of a run. Save it every minute, and after the last step."""
    steps = trainer.recipe.steps
    saved_at = time.monotonic()
    progress = progress_bar(
        range(trainer.step, steps), "Training", total=steps, initial=trainer.step, mininterval=1
    )
    for step in progress:
        losses = trainer.advance(step_losses)
        checkpoint_due = time.monotonic() - saved_at > CHECKPOINT_SECONDS or trainer.step == steps
        if checkpoint_due or step % _REPORT_STEPS == 0:
            values = _read_losses(losses, step)
            progress.set_postfix(values, refresh=False)
        if checkpoint_due:
            save_checkpoint(trainer, checkpoint)
            saved_at = time.monotonic()
            with progress.external_write_mode():  # This keeps the line clear of the bar.
                logger.info("Saved step %d of %d: %s", trainer.step, steps, _describe(values))


def _read_losses(losses: Mapping[str, Tensor], step: int) -> dict[str, float]:
    """Return the losses as numbers, or raise an error if training has diverged."""
    values = {name: loss.item() for name, loss in losses.items()}
    if not math.isfinite(sum(values.values())):
        raise PerceptionError(f"training diverged by step {step}: lower --learning-rate")
    return values


def _describe(losses: Mapping[str, float]) -> str:
    return ", ".join(f"{name} loss {value:.3g}" for name, value in losses.items())
