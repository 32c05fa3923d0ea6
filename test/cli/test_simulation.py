import json

import cv2
import pytest
from rosbags.interfaces import QosDurability
from rosbags.rosbag2 import Reader

from bev_perception.simulation.driving.demo_bag import write_demo_bag
from bev_perception.simulation.driving.settings import DriveSettings
from test.box_lines import read_jsonl
from test.cli.test_commands import BASE_INSTALL_LACKS
from test.command import bev_perception, in_this_process


def video_frames(path):
    return cv2.VideoCapture(str(path)).get(cv2.CAP_PROP_FRAME_COUNT)


def test_demo_needs_neither_ros_nor_pytorch(tmp_path):
    (tmp_path / "bev_demo/drive").mkdir(parents=True)
    refused = bev_perception("demo", cwd=tmp_path)
    assert (refused.returncode, "already exists" in refused.stderr) == (1, True)

    write_demo_bag(tmp_path / "bev_demo/drive", DriveSettings(), [])  # As an earlier demo did.
    result = bev_perception("demo", "--seed", 5, cwd=tmp_path, without=BASE_INSTALL_LACKS)
    assert result.returncode == 0, result.stderr
    out = tmp_path / "bev_demo"
    metrics = json.loads((out / "metrics.json").read_text())
    assert (metrics["mAP"] >= 0.5, metrics["mAVE"] <= 0.6) == (True, True), metrics
    assert f"mAP {metrics['mAP']:.3f}" in result.stdout
    lines = read_jsonl((out / "detections.jsonl").read_text())
    assert len(lines) == video_frames(out / "demo.mp4") == metrics["frames"] == 120


def test_demo_never_replaces_a_users_simulated_bag(tmp_path):
    assert bev_perception("simulate", "-o", tmp_path / "drive", "--seconds", 0.1).returncode == 0
    recorded = (tmp_path / "drive/drive.mcap").read_bytes()
    assert "already exists" in bev_perception("demo", "--out", tmp_path).stderr
    (tmp_path / "drive/simulation.json").write_text('{"seed": 3}')
    assert "already exists" in bev_perception("demo", "--out", tmp_path).stderr
    assert (tmp_path / "drive/drive.mcap").read_bytes() == recorded


@pytest.mark.parametrize("name", ["drive/notes.txt", "demo.mp4", "detections.jsonl", "report.html"])
def test_demo_keeps_what_the_user_has_put_in_its_folder(tmp_path, name):
    write_demo_bag(tmp_path / "drive", DriveSettings(seed=7), [])
    (tmp_path / name).write_text("mine")
    assert name in str(in_this_process("demo", "--out", tmp_path).exception)
    assert (tmp_path / name).read_text() == "mine"
    assert json.loads((tmp_path / "drive/simulation.json").read_text())["seed"] == 7


def test_a_simulated_bag_is_replayed_drawn_and_scored(tmp_path):
    bag, options = tmp_path / "bag", ("--seconds", 2, "--rate", 2, "--width", 960, "--height", 540)
    assert bev_perception("simulate", "-o", bag, *options).returncode == 0
    with Reader(bag) as opened:
        [qos] = opened.topics["/tf_static"].connections[0].ext.offered_qos_profiles
    assert qos.durability == QosDurability.TRANSIENT_LOCAL
    assert "already exists" in bev_perception("simulate", "-o", bag).stderr
    assert "rate" in bev_perception("simulate", "-o", tmp_path / "other", "--rate", 0).stderr

    replay = bev_perception("replay", bag, "--model", "demo", "--video", tmp_path / "a.mp4")
    assert (replay.returncode, replay.stdout, video_frames(tmp_path / "a.mp4")) == (0, "", 4)
    assert bev_perception("eval", bag, bag, "--model", "demo", "--out", tmp_path).returncode == 0
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert (metrics["frames"], metrics["unpaired_truth"], metrics["mAP"] > 0.5) == (4, 0, True)
