"""The file from which an interrupted run resumes."""

import io
import json
import logging
import os
from pathlib import Path
from typing import Any

import torch

from bev_perception.atomic import PARTIAL, written_atomically
from bev_perception.errors import PerceptionError
from bev_perception.training.trainer import Trainer

logger = logging.getLogger(__name__)


def checkpoint_path(target: Path) -> Path:
    """Return the checkpoint of the run that makes this model folder.

    It lies beside the folder, unless only the folder itself is sure to be writable and to last.
    """
    folder = target.resolve()
    if os.path.ismount(folder) or (folder.is_dir() and not os.access(folder.parent, os.W_OK)):
        return folder / f"{PARTIAL}checkpoint"
    return folder.with_name(f"{folder.name}.checkpoint")


def save_checkpoint(trainer: Trainer, path: Path) -> None:
    """Write a run's state and its recipe. The file appears whole or not at all."""
    state: dict[str, Any] = {name: part.state_dict() for name, part in trainer.parts.items()}
    # Pydantic's own JSON cannot hold a path that is not UTF-8.
    state["recipe"] = json.dumps(trainer.recipe.model_dump(), default=os.fspath)
    state["step"] = trainer.step
    content = io.BytesIO()  # PyTorch's own error for a full disk does not name the cause.
    torch.save(state, content)
    with written_atomically(path) as draft:
        draft.write_bytes(content.getbuffer())


def resume(trainer: Trainer, path: Path) -> None:
    """Restore a run's state from a checkpoint, which must be of the same recipe."""
    try:
        state = torch.load(path, "cpu", weights_only=True)
        saved_recipe = type(trainer.recipe).model_validate(json.loads(state["recipe"]))
    except Exception as error:  # Each way of being damaged raises an error of its own.
        raise PerceptionError(
            f"{path} is damaged, or is not of `train`: move it away to start again"
        ) from error
    if saved_recipe != trainer.recipe:
        raise PerceptionError(f"{path} is of a run with other options: repeat those, or remove it")
    for name, part in trainer.parts.items():
        if state[name]:  # A run on the CPU has no scaler.
            part.load_state_dict(state[name])
    trainer.step = state["step"]
    logger.info("Resuming from step %d", trainer.step)
