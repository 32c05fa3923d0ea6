"""The shared loop, with a network and a recipe that are not BEVDet's."""

import logging

import pytest
import torch

from bev_perception.errors import PerceptionError
from bev_perception.training import loop
from bev_perception.training.checkpoint import resume
from bev_perception.training.trainer import Trainer
from bev_perception.validation import Record


class LineRecipe(Record):
    steps: int = 2
    learning_rate: float = 0.1


def line_trainer():
    return Trainer(LineRecipe(), torch.nn.Linear(1, 1), "cpu")


def test_each_checkpoint_is_logged_and_the_last_one_resumes(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    trainer = line_trainer()

    def step_losses(step):
        weight = trainer.network.weight.sum()
        return {"line": weight - weight.detach() + step}

    with caplog.at_level(logging.INFO, loop.logger.name):
        loop.run_steps(trainer, step_losses, tmp_path / "checkpoint")
    assert caplog.messages == ["Saved step 1 of 2: line loss 0", "Saved step 2 of 2: line loss 1"]

    resumed = line_trainer()
    resume(resumed, tmp_path / "checkpoint")
    assert resumed.step == 2
    assert torch.equal(resumed.network.weight, trainer.network.weight)


def test_a_diverged_run_is_not_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    trainer = line_trainer()

    def step_losses(step):
        return {"line": trainer.network.weight.sum() * torch.nan}

    with pytest.raises(PerceptionError, match="diverged by step 0"):
        loop.run_steps(trainer, step_losses, tmp_path / "checkpoint")
    assert not list(tmp_path.iterdir())
