import math
import os
from argparse import Namespace
from contextlib import suppress

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from bev_perception.bevdet.config import OFFICIAL
from bev_perception.bevdet.pytorch.bevdet import BevDet
from bev_perception.bevdet.pytorch.importing import load_network, load_official, write_model
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.errors import PerceptionError
from bev_perception.networks import export
from bev_perception.networks.checkpoint import read_checkpoint
from test import small_models
from test.command import bev_perception


def constant_weights(name="bevdet-r50"):
    """Views of one number, so the checkpoint is tiny."""
    with torch.device("meta"):
        state = BevDet(OFFICIAL[name]).state_dict()
    return {key: torch.tensor(0.5).expand(value.shape) for key, value in state.items()}


@pytest.fixture
def saved(tmp_path):
    def save(content, **options):
        torch.save(content, tmp_path / "checkpoint.pth", **options)
        return tmp_path / "checkpoint.pth"

    return save


@pytest.mark.parametrize("name", OFFICIAL)
def test_configurations_are_told_apart_by_shapes(saved, name):
    path = saved({"state_dict": constant_weights(name)})
    found, network = load_official(path, read_checkpoint(path)[0])
    assert (found, network.config) == (name, OFFICIAL[name])
    assert (network.img_backbone.conv1.weight == 0.5).all()


def test_checkpoints_as_training_writes_them(saved):
    state = {"a.weight": torch.arange(3.0)}
    meta = {"best": np.float64(0.3), "palette": np.eye(2), "arguments": Namespace(rate=1)}
    for content, options in [
        (state, {}),
        ({"state_dict": state, "epoch": 20, "updates": 5}, {}),
        ({"state_dict": {"module.a.weight": state["a.weight"]}, "meta": meta, "optimizer": {}}, {}),
        ({"state_dict": state, "meta": meta}, {"_use_new_zipfile_serialization": False}),
    ]:
        torch.testing.assert_close(read_checkpoint(saved(content, **options))[0], state)


@given(
    st.sampled_from([torch.float32, torch.float16, torch.bfloat16, torch.int64, torch.bool]),
    st.lists(st.integers(0, 4), max_size=3),
    st.floats(0, 1, exclude_max=True),
)
def test_the_format_before_zip_is_read_whole_or_refused(saved, dtype, shape, kept):
    values = torch.arange(2 * math.prod(shape)).reshape(2, *shape).to(dtype)
    state = {"all": values, "shared": values[1], "turned": values.transpose(0, -1)}
    state["parameter"] = torch.nn.Parameter(torch.ones(2))
    path = saved(state, _use_new_zipfile_serialization=False)
    torch.testing.assert_close(read_checkpoint(path)[0], state, rtol=0, atol=0)
    for size in (path.stat().st_size - 1, int(kept * path.stat().st_size)):
        os.truncate(path, size)
        with pytest.raises(PerceptionError, match="incomplete"):
            read_checkpoint(path)[0]


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("call", ["mkdir", "exec"])
def test_code_in_a_checkpoint_never_runs(saved, tmp_path, zipped, call):
    marker = str(tmp_path / "ran")

    class Code:
        def __reduce__(self):
            return (os.mkdir, (marker,)) if call == "mkdir" else (exec, (f"open({marker!r}, 'w')",))

    path = saved(
        {"state_dict": {"a": torch.ones(1)}, "meta": Code()}, _use_new_zipfile_serialization=zipped
    )
    with suppress(PerceptionError):
        read_checkpoint(path)[0]
    assert not os.path.exists(marker)


def test_keys_and_shapes_at_fault_are_named(saved, tmp_path):
    state = constant_weights("bevdet-r50-4d")
    state["img_backbone.conv1.weight"] = torch.zeros(64, 4, 7, 7)
    state["pts_bbox_head.task_heads.1.reg.1.bias"] = state.pop("img_backbone.bn1.bias")
    result = bev_perception("import", saved(state), "-o", tmp_path / "model")
    assert result.returncode == 1
    assert result.stderr.split("Against the closest, ")[1].splitlines() == [
        "bevdet-r50-4d:",
        "  img_backbone.conv1.weight has shape [64, 4, 7, 7], not [64, 3, 7, 7]",
        "  img_backbone.bn1.bias is missing",
        "  pts_bbox_head.task_heads.1.reg.1.bias is unexpected",
    ]
    assert os.listdir(tmp_path) == ["checkpoint.pth"]


def test_nan_weights_are_named(saved):
    state = constant_weights() | {"img_backbone.bn1.bias": torch.full((64,), torch.nan)}
    with pytest.raises(PerceptionError, match=r"NaN.*\n.*img_backbone\.bn1\.bias"):
        load_official(saved(state), state)


def test_files_that_are_no_checkpoint(saved):
    path = saved(constant_weights())
    whole = path.read_bytes()
    for content in (b"", b"<html>Sign in to download</html>", b"text", whole[: len(whole) // 2]):
        path.write_bytes(content)
        with pytest.raises(PerceptionError, match="incomplete, or not a PyTorch checkpoint"):
            read_checkpoint(path)[0]
    with pytest.raises(PerceptionError, match="has no tensors"):
        read_checkpoint(saved([1, 2]))[0]


def test_a_failed_export_leaves_nothing(tmp_path, monkeypatch):
    def fail(folder, *_):
        (folder / "image.onnx").write_text("half")
        raise OSError("No space left on device")

    monkeypatch.setattr(export, "export_stage", fail)
    with pytest.raises(OSError, match="No space"):
        write_model(small_models.network(), "small", tmp_path / "model")
    assert not os.listdir(tmp_path)


def test_an_existing_folder_is_never_replaced(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(PerceptionError, match="already exists"):
        write_model(small_models.network(), "small", tmp_path)
    assert os.listdir(tmp_path) == ["notes"]


def test_the_folder_keeps_the_weights_and_no_local_paths(small_model):
    weights = load_network(ModelFolder(small_model())).state_dict()
    torch.testing.assert_close(weights, small_models.network().state_dict(), rtol=0, atol=0)
    assert b"bev_perception/networks" not in (small_model() / "bev.onnx").read_bytes()
