import json
import re

import pytest
import torch

from bev_perception.errors import PerceptionError
from bev_perception.instances.bench.cases import SEEDED
from bev_perception.instances.config import InstanceConfig
from bev_perception.instances.pytorch.importing import load_instances, network_of
from bev_perception.networks.checkpoint import read_checkpoint
from test.pvn3d.golden import ROOT
from test.reference import for_cases

LIGHT = InstanceConfig(
    architecture="solov2",
    classes=("class_0", "class_1"),
    side_limits=(768, 448),
    backbone_blocks=(2, 2, 2, 2),
    basic_blocks=True,
    tower_depth=2,
    tower_channels=256,
    mask_channels=128,
)


def weights(config):
    with torch.device("meta"):
        state = network_of(config).state_dict()
    return {
        k: torch.tensor(0.5).expand(v.shape) for k, v in state.items() if "num_batches" not in k
    }


@pytest.mark.parametrize("config", [*SEEDED.values(), LIGHT], ids=[*SEEDED, "light"])
def test_the_architecture_is_read_from_the_weights(config):
    assert load_instances("file", weights(config)).config == config


def test_torchvisions_older_spelling_is_that_of_its_published_weights():
    current = weights(SEEDED["faster_rcnn"])
    older = {re.sub(r"(_blocks\.\d|head\.conv)(\.0)+", r"\1", key): v for key, v in current.items()}
    assert {"rpn.head.conv.bias", "backbone.fpn.inner_blocks.3.weight"} < older.keys()
    config = load_instances("file", older).config
    assert config == SEEDED["faster_rcnn"].model_copy(update={"norm_epsilon": 0})
    assert (len(config.classes), config.classes[9], config.classes[89]) == (
        90,
        "traffic light",
        "toothbrush",
    )


def test_class_names_come_from_mmdets_metadata_and_must_fit(tmp_path):
    for meta in ({"CLASSES": ("nut", "bolt")}, {"dataset_meta": {"classes": ["nut", "bolt"]}}):
        torch.save({"meta": meta, "state_dict": weights(LIGHT)}, tmp_path / "file")
        assert load_instances("file", *read_checkpoint(tmp_path / "file")).config.classes == (
            "nut",
            "bolt",
        )
    with pytest.raises(PerceptionError, match=r"has 2 classes .* and 1 are named"):
        load_instances("file", weights(LIGHT), ["nut"])


def test_a_mask_rcnn_is_refused_by_its_keys():
    state = weights(SEEDED["faster_rcnn"]) | {"roi_heads.mask_head.0.0.bias": torch.ones(256)}
    with pytest.raises(PerceptionError, match=r"roi_heads\.mask_head\.0\.0\.bias is unexpected"):
        load_instances("file", state)


@for_cases("solov2", {path.stem: path for path in ROOT.glob("oracle/manifest_fasterrcnn*")})
def test_torchvisions_keys(case):
    state = {k: torch.ones(1).expand(v["shape"]) for k, v in json.loads(case.read_text()).items()}
    assert load_instances("file", state).config == SEEDED["faster_rcnn"]
