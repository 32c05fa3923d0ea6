import json
from dataclasses import replace

import numpy as np
import PIL.Image
import yaml

from bev_perception.bags.writer import write_bag
from test.box_lines import read_jsonl
from test.command import bev_perception, in_this_process
from test.drives import Drive
from test.simulated import simulated_bag


def renamed(drive):
    """No name is the one that the node would assume."""
    for time, topic, message in drive.messages():
        for transform in getattr(message, "transforms", []):
            transform.header.frame_id = {"base_link": "body", "odom": "world"}[
                transform.header.frame_id
            ]
            transform.child_frame_id = transform.child_frame_id.replace("base_link", "body")
        yield time, topic.replace("camera_info", "calibration"), message


def test_the_parameter_file_that_it_writes_works(small_model, tmp_path):
    bag, file = write_bag(tmp_path / "bag", renamed(Drive())), tmp_path / "rig.yaml"
    result = bev_perception("doctor", bag, "--model", small_model(), "-o", file)
    assert result.returncode == 0, result.stderr
    assert (
        "/cam1/image_raw/compressed: 320x180 at 2.0 Hz, pinhole, 65° wide, facing 123°"
        in result.stdout
    )
    for line in (
        "ok   TF: body moves in world",
        "Engine onnxruntime: available",
        "/dev/shm",
        "self-check",
    ):
        assert line in result.stdout
    parameters = yaml.safe_load(file.read_text())["/**"]["ros__parameters"]
    assert (parameters["base_frame"], parameters["info_topics"][2]) == ("body", "/cam2/calibration")

    usual = write_bag(tmp_path / "usual", Drive().messages())
    expected = bev_perception("replay", usual, "--model", small_model(), "--score-threshold", 0.05)
    actual = bev_perception("replay", bag, "--params", file, "--score-threshold", 0.05)
    assert read_jsonl(actual.stdout)[-1]["boxes"][0]["velocity"]
    assert json.dumps(read_jsonl(actual.stdout)) == json.dumps(
        read_jsonl(expected.stdout.replace("base_link", "body"))
    )


def test_faults_are_named_and_no_file_is_written(tmp_path):
    def broken(topic, **changes):
        entries = [
            (t, name, replace(m, **changes) if topic in name else m)
            for t, name, m in Drive().messages()
        ]
        bag = write_bag(tmp_path / topic.replace("/", "_"), entries)
        result = bev_perception("doctor", bag, "-o", tmp_path / "rig.yaml")
        assert (result.returncode, (tmp_path / "rig.yaml").exists()) == (1, False)
        return result.stdout + result.stderr

    assert "/cam1/camera_info holds no valid focal length" in broken(
        "cam1/camera_info", k=np.zeros(9), p=np.zeros(12)
    )
    assert "FAIL /cam2/image_raw/compressed: " in broken("cam2/image", data=np.zeros(9, np.uint8))
    assert "publish each camera's mounting" in broken("tf_static", transforms=[])


def test_missing_odometry_is_warned_of(tmp_path):
    bag = write_bag(tmp_path / "bag", (entry for entry in Drive().messages() if entry[1] != "/tf"))
    result = in_this_process("doctor", bag)
    assert result.exit_code == 0
    assert "warn TF: velocities will be unknown" in result.stdout


def test_fields_of_view_are_true_and_the_views_are_saved_even_of_a_refused_rig(tmp_path):
    rig = {"cameras": 2, "fisheye": True, "field_of_view": 190, "camera_height": 5}
    bag, views = simulated_bag(tmp_path / "bag", seconds=1, rate=2, **rig), tmp_path / "views.png"
    result = in_this_process("doctor", bag, "--model", "demo", "--views", views)
    assert result.exit_code == 1
    assert (
        "fisheye, 190° wide, facing 180°, 5.00 m above the ground, "
        "100% of its field in use as 3 views; the camera is 5.00 m above the ground"
    ) in result.stdout
    assert "FAIL /cam_1/image_raw/compressed: 640x360" in result.stdout
    with PIL.Image.open(views) as picture:
        assert picture.size == (3 * 512 + 8, 2 * 192 + 4)
