import json
import shutil

import pytest
from rosbags.interfaces import QosDurability
from rosbags.rosbag2 import Reader

from bev_perception.bags.reader import Bag
from bev_perception.evaluation.boxes.metrics import WORSE
from test.command import bev_perception
from test.datasets.nuscenes.release import write_release


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return write_release(tmp_path_factory.mktemp("nuscenes"))


def test_the_devkit_scores_the_submission_as_eval_scores_the_bag(release, tmp_path):
    devkit = pytest.importorskip("test.evaluation.boxes.devkit")
    from nuscenes import NuScenes

    assert bev_perception("convert", release, "-o", tmp_path).returncode == 0
    with Reader(tmp_path / "scene-0103") as reader, Bag(tmp_path / "scene-0103") as bag:
        [qos] = reader.topics["/tf_static"].connections[0].ext.offered_qos_profiles
        assert qos.durability == QosDurability.TRANSIENT_LOCAL
        assert [bag.count(t) for t in ("/cam_back/image_raw/compressed", "/nuscenes/sample")] == [
            9,
            5,
        ]
    result = bev_perception("eval", tmp_path / "scene-0103", "--model", "demo", "--out", tmp_path)
    assert result.returncode == 0, result.stderr
    ours = json.loads((tmp_path / "metrics.json").read_text())
    assert (ours["frames"], ours["unpaired_frames"], ours["mAP"] > 0.5) == (5, 4, True)

    config = devkit.config_factory("detection_cvpr_2019")
    config.class_range = {
        name: min(reach, ours["range"]) for name, reach in config.class_range.items()
    }
    arguments = (
        config,
        str(tmp_path / "submission.json"),
        "mini_val",
        str(tmp_path / "devkit"),
        False,
    )
    theirs = devkit.DetectionEval(NuScenes("v1.0-mini", release, False), *arguments).evaluate()[0]
    for name, row in ours["classes"].items():
        assert row["AP"] == pytest.approx(theirs.mean_dist_aps[name], abs=1e-4)
        # Velocities are left out: the submission must give one for the first frame too.
        for error in row.keys() & {"ATE", "ASE", "AOE", "AAE"}:
            metric = f"{devkit.ERRORS['m' + error]}_err"
            assert row[error] == pytest.approx(theirs.get_label_tp(name, metric), abs=1e-4)
    assert ours["classes"]["car"]["AVE"] < 0.6
    assert theirs.get_label_tp("car", "vel_err") < 3


def test_keyframes_alone_a_split_without_labels_and_mistakes(release, tmp_path):
    root = shutil.copytree(release, tmp_path / "root", ignore=shutil.ignore_patterns("sweeps"))
    (root / "v1.0-mini/sample_annotation.json").write_text("[]")
    convert = "convert", root, "-o", tmp_path / "bags", "--storage", "sqlite3"
    assert (
        "has no scene scene-9" in bev_perception(*convert, "--scenes", "scene-0103, scene-9").stderr
    )
    assert "is no nuScenes folder" in bev_perception("convert", tmp_path, "-o", tmp_path).stderr
    assert "lacks 24 images of sweeps/" in bev_perception(*convert).stderr
    assert "Keeping" in bev_perception(*convert).stderr
    result = bev_perception(
        "eval", tmp_path / "bags/scene-0103", "--model", "demo", "--out", tmp_path
    )
    assert result.returncode == 0, result.stderr
    results = json.loads((tmp_path / "submission.json").read_text())["results"]
    assert [len(boxes) > 5 for boxes in results.values()] == [True] * 5
    baseline = tmp_path / "earlier.json"
    baseline.write_text(json.dumps(dict.fromkeys(WORSE, 0.5)))
    options = "--model", "demo", "--out", tmp_path, "--baseline", baseline
    gated = bev_perception("eval", tmp_path / "bags/scene-0103", *options)
    assert (gated.returncode, "the bags have no labels" in gated.stderr) == (1, True)

    next(root.glob("samples/CAM_BACK/*")).unlink()
    result = bev_perception("convert", root, "-o", tmp_path / "others")
    assert (result.returncode, ".jpg is missing" in result.stderr) == (1, True)
    assert not list(tmp_path.glob("others/*"))
