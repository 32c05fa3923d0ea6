import json
import os
import pickle

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist, pdist

from bev_perception.errors import PerceptionError
from bev_perception.networks.checkpoint import read_checkpoint
from bev_perception.pvn3d.bench.table_scene import seeded_box
from bev_perception.pvn3d.config import Pvn3dConfig
from bev_perception.pvn3d.pytorch.importing import load_pvn3d
from bev_perception.pvn3d.pytorch.pvn3d import Pvn3d
from bev_perception.results.poses.objects import read_objects
from test.command import bev_perception
from test.small_models import box_surface

OBJECTS = {id: seeded_box(id) for id in (2, 5, 11)}
DESCRIBED = {str(id): each.model_dump() for id, each in reversed(OBJECTS.items())}


def weights(count):
    config = Pvn3dConfig(variant="ycb", objects=dict(list(OBJECTS.items())[:count]))
    with torch.device("meta"):
        state = Pvn3d(config).state_dict() | {"cnn.model.feats.fc.bias": torch.zeros(1000)}
    return {key: torch.tensor(0.5).expand(value.shape) for key, value in state.items()}


@pytest.fixture
def keypoints(tmp_path):
    (tmp_path / "keypoints.json").write_text(json.dumps(DESCRIBED), "utf-8-sig")
    return tmp_path / "keypoints.json"


@pytest.mark.parametrize("protocol", [None, 2, 3, 5])
def test_both_forms_of_file(tmp_path, protocol):
    state, path = {"a.weight": torch.arange(6.0).reshape(2, 3).T}, tmp_path / "best.pth.tar"
    content = {"model_state": state, "optimizer_state": None, "best_prec": np.float32(0.3)}
    if protocol:
        path.write_bytes(pickle.dumps(content | {"losses": np.ones(2)}, protocol))
    else:
        torch.save(content, path, _use_new_zipfile_serialization=False)
    torch.testing.assert_close(read_checkpoint(path)[0], state)


@pytest.mark.parametrize("nested", [False, True])
def test_code_in_a_plain_pickle_never_runs(tmp_path, nested):
    class Code:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    class Storage:
        def __reduce__(self):
            return torch.storage._load_from_bytes, (pickle.dumps(Code(), 2),)

    (tmp_path / "file").write_bytes(pickle.dumps({"model_state": (Storage if nested else Code)()}))
    with pytest.raises(PerceptionError, match="would run code"):
        read_checkpoint(tmp_path / "file")[0]
    assert os.listdir(tmp_path) == ["file"]


def test_the_variant_and_its_objects_are_recognised(tmp_path, keypoints):
    config = load_pvn3d(tmp_path / "any", weights(3), keypoints).config
    assert (config.variant, list(config.objects.items())) == ("ycb", list(OBJECTS.items()))
    for file, name in (("box_5_pvn3d_best.pth.tar", None), ("any", " Box_5"), ("any", "05")):
        config = load_pvn3d(tmp_path / file, weights(1), keypoints, name).config
        assert (config.variant, config.objects) == ("linemod", {5: OBJECTS[5]})


def test_objects_that_do_not_fit_the_checkpoint(tmp_path, keypoints):
    with pytest.raises(PerceptionError, match="give --object with one of box_2, box_5, box_11"):
        load_pvn3d(tmp_path / "5_pvn3d_best.pth.tar", weights(1), keypoints)
    with pytest.raises(PerceptionError, match=r"knows 2 objects, and .* describes 3"):
        load_pvn3d(tmp_path / "any", weights(2), keypoints)
    with pytest.raises(PerceptionError, match=r"keypoints\.json is missing.*--keypoints"):
        load_pvn3d(tmp_path / "any", weights(3), tmp_path / "other/keypoints.json")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"keypoints_m": [[index / 50, 0, 0] for index in range(8)]}, "lie on a line"),
        ({"keypoints_m": (1000 * np.array(OBJECTS[2].keypoints_m)).tolist()}, "in metres"),
        ({"keypoints_m": OBJECTS[2].keypoints_m[:7]}, "at least 8"),
        ({"centre_m": [0, 0, float("nan")]}, "finite"),
        ({"symetric": True}, "did you mean symmetric"),
    ],
)
def test_keypoints_at_fault_are_named(keypoints, change, cause):
    keypoints.write_text(json.dumps({"2": DESCRIBED["2"] | change}))
    with pytest.raises(PerceptionError, match=f"object 2: .*{cause}"):
        read_objects(keypoints)


def test_keypoints_of_a_users_own_meshes(tmp_path):
    open3d = pytest.importorskip("open3d")
    box = open3d.geometry.TriangleMesh.create_box(60, 80, 120).compute_triangle_normals()
    for name in ("crate.stl", "brick.ply"):
        open3d.io.write_triangle_mesh(str(tmp_path / name), box)
    arguments = "keypoints", "crate.stl", "brick.ply", "--symmetric", "brick", "-o", "k.json"
    assert "check the units" in bev_perception(*arguments, "--units", "m", cwd=tmp_path).stderr
    assert bev_perception(*arguments, cwd=tmp_path).returncode == 0
    crate, brick = read_objects(tmp_path / "k.json").values()
    assert (crate.name, crate.symmetric, brick.name, brick.symmetric) == (
        "crate",
        False,
        "brick",
        True,
    )
    np.testing.assert_allclose(abs((crate.keypoints_m - crate.box_centre) / crate.size).max(1), 0.5)
    farthest_left = cdist(box_surface(crate), crate.landmarks).min(axis=1).max()
    assert pdist(crate.landmarks).min() > farthest_left - 0.002  # The surface is sampled.
    np.testing.assert_allclose([*brick.size, brick.diameter_m], [0.06, 0.08, 0.12, 0.156205])
    assert "already exists" in bev_perception(*arguments, cwd=tmp_path).stderr
