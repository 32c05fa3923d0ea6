"""A checkpoint with paths that are not UTF-8, and for a model folder that is a mount point."""

import os

import torch

from bev_perception.atomic import require_unused
from bev_perception.bevdet.training.recipe import Recipe
from bev_perception.training.checkpoint import checkpoint_path, resume, save_checkpoint
from bev_perception.training.trainer import Trainer


def test_a_run_resumes_inside_a_mount_point_with_a_latin1_name(tmp_path, monkeypatch):
    folder = tmp_path / os.fsdecode(b"K\xf6ln")
    folder.mkdir()
    monkeypatch.setattr(os.path, "ismount", lambda path: path == folder)
    recipe = Recipe(start=str(folder), bags=(folder,))
    first, second = (Trainer(recipe, torch.nn.Linear(1, 1), "cpu") for _ in range(2))
    first.step = 7
    save_checkpoint(first, checkpoint_path(folder))
    require_unused(folder)
    resume(second, checkpoint_path(folder))
    assert (second.step, checkpoint_path(folder).parent) == (7, folder)
