import numpy as np
import pytest
import torch

from bev_perception.bevdet.config import read_config
from bev_perception.bevdet.detector import Detector
from bev_perception.bevdet.pytorch.importing import load_network
from bev_perception.bevdet.training import train as training
from bev_perception.bevdet.training.batches import Batches
from bev_perception.bevdet.training.learned_rig import config_to_learn, rig_to_learn
from bev_perception.bevdet.training.losses import losses
from bev_perception.bevdet.training.recipe import COMPACT, FIRST_TRAINING_SEED, Recipe
from bev_perception.bevdet.training.recordings import prepare
from bev_perception.bevdet.views.framing import Framing
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.errors import PerceptionError
from bev_perception.training import loop
from bev_perception.training.trainer import Trainer
from test import small_models
from test.bevdet.cameras import view
from test.simulated import simulated_bag


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    rig = {"width": 320, "height": 180, "cameras": 4, "field_of_view": 95}
    return simulated_bag(tmp_path_factory.mktemp("bags") / "bag", seconds=3, rate=4, **rig)


def test_the_demo_model_fits_the_batches_of_its_recipe(tmp_path):
    """Its losses would be large if history, augmentation or targets were not as in inference."""
    recipe = Recipe(drives=1)
    assert recipe.sources()[0] == FIRST_TRAINING_SEED
    batches = Batches(prepare(recipe, COMPACT, tmp_path), COMPACT, "cpu")
    batch, network = batches.draw(np.random.default_rng(2), 2), load_network(ModelFolder("demo"))
    assert batch.past.ravel().tolist() == [0, 0, 1, 2, 4, 4, 5, 6]
    turns = torch.linalg.cross(
        *batch.base_from_frustum[[0, 1, -2, -1], :, 2].view(2, 2, 3).unbind(1)
    )
    assert turns[0, 2] * turns[1, 2] < 0  # One clip is mirrored.
    assert batch.boxes[0, 0, 7:9].isnan().all()
    with torch.no_grad():
        true, stale = losses(network, batch), losses(network, batch._replace(past=batch.past * 0))
    assert true["heatmap"] < 0.5
    assert true["velocity"] < min(0.25, stale["velocity"] / 2)


@pytest.mark.parametrize("name", small_models.CONFIGS)
def test_every_loss_falls(bag, tmp_path, name):
    recipe = Recipe(bags=[bag], steps=40, clips=1)
    config = config_to_learn(recipe, small_models.CONFIGS[name])
    batches = Batches(prepare(recipe, config, tmp_path), config, "cpu")
    trainer = training.make_trainer(recipe, small_models.network(name), "cpu")
    step_losses = training.make_step_losses(recipe, trainer.network, batches)
    batch = batches.draw(np.random.default_rng(99), 4)
    before = losses(trainer.network, batch)
    for _ in range(recipe.steps):
        trainer.advance(step_losses)
    after = losses(trainer.network, batch)
    assert [name for name in before if not after[name] < before[name]] == []


def test_an_interrupted_run_resumes_to_the_same_model(bag, small_model, tmp_path, monkeypatch):
    recipe, target = (
        Recipe(start=str(small_model()), bags=[bag], steps=4, clips=1),
        tmp_path / "new",
    )
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)  # GPU sums vary in order.
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    advance, taken = Trainer.advance, []

    def interrupted_once(trainer, step_losses):
        taken.append(trainer.step)
        if taken == [0, 1, 2]:
            raise KeyboardInterrupt
        return advance(trainer, step_losses)

    monkeypatch.setattr(Trainer, "advance", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        training.train(recipe, target)
    assert [path.name for path in tmp_path.iterdir()] == ["new.checkpoint"]
    with pytest.raises(PerceptionError, match="other options"):
        training.train(recipe.model_copy(update={"steps": 9}), target)
    training.train(recipe, target)
    assert taken == [0, 1, 2, 2, 3]
    assert [path.name for path in tmp_path.iterdir()] == ["new"]

    config = read_config(ModelFolder(small_model()))
    tuned = Detector.load(target, 4, "onnxruntime").config
    assert tuned.model_copy(update={"rig": None}) == config
    [camera] = tuned.rig.cameras
    assert (camera.focal[0], camera.height) == pytest.approx((80 / np.tan(np.radians(47.5)), 1.8))
    batches = Batches(prepare(recipe, tuned, tmp_path), tuned, "cpu")
    unbroken = training.make_trainer(recipe, small_models.network(), "cpu")
    step_losses = training.make_step_losses(recipe, unbroken.network, batches)
    for _ in range(recipe.steps):
        advance(unbroken, step_losses)
    resumed = load_network(ModelFolder(target)).state_dict()
    torch.testing.assert_close(resumed, unbroken.network.state_dict(), rtol=1e-3, atol=1e-6)


def test_a_model_serves_the_cameras_that_it_is_tuned_on():
    cameras = [view(height=4), view(height=0.3, pitch=40), view((160, 90), 126, (81, 48))]
    config = COMPACT.model_copy(update={"rig": rig_to_learn(cameras, COMPACT)})
    assert len(Framing(config, 3).views(dict(enumerate(cameras)))) == 3
    assert [each.up[2] < 0 for each in config.rig.cameras] == [False, True]


def test_rigs_with_different_numbers_of_views_share_a_batch(bag, tmp_path):
    other = simulated_bag(tmp_path / "other", seconds=2, rate=2, cameras=1, width=320, height=180)
    recipe = Recipe(bags=[bag, other])
    config = config_to_learn(recipe, COMPACT)
    batches = Batches(prepare(recipe, config, tmp_path), config, "cpu")
    real_views = set()
    for seed in range(30):
        batch = batches.draw(np.random.default_rng(seed), 1)
        assert batch.frame_of_view.bincount().tolist() == [8] * 4
        real_views.add(int((batch.eye_heights > 0).sum()))
    assert real_views == {4, 32}


def test_a_bag_too_sparse_for_history_is_refused(tmp_path):
    sparse = simulated_bag(tmp_path / "bag", seconds=5, rate=1, cameras=1)
    with pytest.raises(PerceptionError, match=r"4 frames in a row, 0\.5 s apart"):
        training.train(Recipe(start="demo", bags=[sparse]), tmp_path / "new")
