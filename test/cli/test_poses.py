"""replay, eval, build and bench with a pose model, whose network gives noisy true votes."""

import json
import re

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from bev_perception.bags.reader import Bag
from bev_perception.bags.writer import write_bag
from bev_perception.evaluation.poses.scores import PoseScores
from bev_perception.evaluation.report import require_report_replaceable
from bev_perception.output_files import require_replaceable
from bev_perception.pvn3d import pipeline
from bev_perception.results.jsonl import results_file
from bev_perception.results.poses.messages import read_pose_array
from bev_perception.results.poses.poses import Pose
from bev_perception.ros.parameter_file import read_parameters
from bev_perception.sensors.transforms import level_pose
from test.cli.pose_inputs import FRAME, STAMPS, TRUTH, bop_folder, pose_bag
from test.command import bev_perception, in_this_process
from test.pvn3d.scenes import Oracle, assert_found, camera_messages
from test.small_models import OBJECTS, box_surface

NAMES = {each.name: each for each in OBJECTS}


@pytest.fixture
def run(monkeypatch, small_model, engine):
    monkeypatch.setattr(pipeline, "Estimator", Oracle)

    def command(*arguments, model="ycb"):
        arguments += "--model", small_model(model), "--engine", engine
        return in_this_process(*arguments)

    return command


def read_poses(line):
    for each in json.loads(line)["poses"]:
        matrix = level_pose(0, each["position"])
        matrix[:3, :3] = Rotation.from_quat(each["orientation"]).as_matrix()
        yield Pose(NAMES[each["label"]], each["score"], matrix)


@pytest.mark.parametrize("kind", ["cloud", "raw", "compressed", "bop"])
def test_replay_writes_lines_a_bag_and_a_video(run, tmp_path, kind):
    source = bop_folder(tmp_path / "in") if kind == "bop" else pose_bag(tmp_path / "in", kind)
    outputs = {"--jsonl": "p.jsonl", "--out": "out", "--video": "p.mp4"}
    result = run("replay", source, *(f"{key}={tmp_path / name}" for key, name in outputs.items()))
    assert result.exit_code == 0, result.exception
    require_replaceable(tmp_path / "p.jsonl", results_file("poses"))
    lines = (tmp_path / "p.jsonl").read_text().splitlines()
    stamps = [33_333_333, 666_666_666] if kind == "bop" else STAMPS
    assert [json.loads(line)["stamp_ns"] for line in lines] == stamps
    with Bag(tmp_path / "out") as bag:
        assert set(bag.topics) == {"/pvn3d/detections", "/pvn3d/markers"}
        for line, (_, message) in zip(lines, bag.messages(["/pvn3d/detections"]), strict=True):
            assert_found(list(read_poses(line)), TRUTH)
            assert_found(list(read_pose_array(message, NAMES)), TRUTH)
    video = cv2.VideoCapture(str(tmp_path / "p.mp4"))
    assert video.get(cv2.CAP_PROP_FRAME_COUNT) == len(stamps)
    blue, green, red = video.read()[1].astype(int).transpose(2, 0, 1)
    assert ((green > red + 110) & (green > blue + 110)).sum() > 100  # The y axes.


def test_eval_scores_bags_and_bop_folders_and_gates(run, tmp_path):
    inputs = pose_bag(tmp_path / "bag", "raw"), bop_folder(tmp_path / "bop")
    result = run("eval", *inputs, "--out", tmp_path / "good")
    assert "18 objects in 6 frames: 0 missed, and 0 extra" in result.output, result.exception
    metrics = json.loads((tmp_path / "good/metrics.json").read_text())
    assert 0 < metrics["ADD-S"] <= metrics["ADD"] < 0.002
    assert (metrics["AUC_ADD(S)"] > 98, metrics["accuracy"]) == (True, 100)
    assert (tmp_path / "good/report.html").read_text().count("<polyline") == 9
    require_report_replaceable(tmp_path / "good")

    moved = [pose.seen_from(level_pose(0, (0.03, 0, 0))) for pose in TRUTH]
    worse = pose_bag(tmp_path / "moved", "cloud", moved), "--out", tmp_path / "bad"
    result = run("eval", *worse, "--baseline", tmp_path / "good/metrics.json")
    assert (result.exit_code, "AUC_ADD went from" in result.output) == (3, True)
    metrics = json.loads((tmp_path / "bad/metrics.json").read_text())
    assert metrics["ADD"] == pytest.approx(0.03, abs=0.001)


def test_eval_takes_the_meshes_of_a_data_set_and_names_an_input_that_fails(run, tmp_path):
    open3d = pytest.importorskip("open3d")
    (bop_folder(tmp_path / "bop") / "models").mkdir()
    mesh = (
        open3d.geometry.TriangleMesh.create_sphere(2).translate((0, 0, 2500)).scale(2, (0, 0, 2500))
    )
    open3d.io.write_triangle_mesh(str(tmp_path / "bop/models/obj_000002.ply"), mesh)
    result = run(
        "eval", tmp_path / "bop/test", tmp_path / "none", "--out", tmp_path, model="linemod"
    )
    assert "1 of the bags failed" in str(result.exception)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert (list(metrics["classes"]), list(metrics["failed_inputs"])) == (
        ["box_2"],
        [str(tmp_path / "none")],
    )
    assert metrics["ADD"] > 0.005  # So far from the object's origin, the least turn shows.


def test_symmetry_misses_and_guesses_in_the_scores():
    scores = PoseScores({box.name: box_surface(box) for box in OBJECTS})
    turned = [p._replace(frame_from_object=p.frame_from_object @ level_pose(np.pi)) for p in TRUTH]
    scores.add([turned[0], TRUTH[0], turned[2]], TRUTH)
    guessed, missed, symmetric = scores.metrics()["classes"].values()
    assert (guessed["accuracy"], guessed["extra"], guessed["ADD(S)"]) == (0, 1, guessed["ADD"])
    assert (missed["missed"], missed["AUC_ADD-S"], missed["ADD"]) == (1, 0, None)
    assert symmetric["ADD(S)"] == symmetric["ADD-S"] < 0.003 < 0.05 < symmetric["ADD"]


def test_mistakes_get_one_line(run, tmp_path):
    flat = camera_messages(FRAME, STAMPS[0], "cloud")[0][1]
    flat.width, flat.height = flat.width * flat.height, 1
    colour_only = [(STAMPS[0], *each) for each in camera_messages(FRAME, STAMPS[0], "raw")[:2]]
    (bop_folder(tmp_path / "bop") / "test/000048/depth/000020.png").unlink()
    for source, cause in [
        (write_bag(tmp_path / "flat", [(STAMPS[0], "/points", flat)]), "unorganised"),
        (write_bag(tmp_path / "colour", colour_only), "has 0 cameras with a cloud"),
        (tmp_path / "bop", "image 20 of"),
    ]:
        assert cause in str(run("replay", source, "--jsonl", tmp_path / "p.jsonl").exception)
    assert not (tmp_path / "p.jsonl").exists()


def test_the_seeded_network_needs_only_the_base_install(small_model, tmp_path):
    (tmp_path / "p.yaml").write_text(f"pvn3d: {{ros__parameters: {{model: {small_model('ycb')}}}}}")
    arguments = "replay", pose_bag(tmp_path / "bag", "cloud"), "--params", tmp_path / "p.yaml"
    result = bev_perception(*arguments, without=["torch", "open3d", "rclpy", "onnx", "cuda"])
    assert [json.loads(line)["poses"] for line in result.stdout.splitlines()] == [[]] * 4


def test_bench_agrees_with_its_baseline(run, tmp_path):
    assert (
        run("bench", "--seconds", 0, "--no-interfaces", "--json", tmp_path / "b.json").exit_code
        == 0
    )
    cases = json.loads((tmp_path / "b.json").read_text())["cases"]
    assert [case["agreement"] for case in cases[:4]] == [1] * 4
    assert cases[0]["name"] == "pvn3d-ycb, 640x480 images, 3 poses"


def test_eval_resumes_until_an_image_of_a_data_set_changes(run, tmp_path, caplog):
    caplog.set_level("INFO")
    inputs = pose_bag(tmp_path / "bag", "raw"), bop_folder(tmp_path / "bop")
    metrics = []
    for finished_before in (0, 2, 1):
        caplog.clear()
        assert run("eval", *inputs, "--out", tmp_path / "scores").exit_code == 0
        assert (
            re.findall(r"Resuming: (\d)", caplog.text) == [str(finished_before)][:finished_before]
        )
        metrics.append((tmp_path / "scores/metrics.json").read_text())
        if finished_before:
            (tmp_path / "bop/test/000048/depth/000020.png").touch()
    assert metrics[0] == metrics[1] == metrics[2]


@pytest.mark.parametrize("kind", ["cloud", "compressed"])
def test_doctor_writes_parameters_that_replay_takes(run, tmp_path, kind):
    bag = pose_bag(tmp_path / "bag", kind)
    result = run("doctor", bag, "-o", tmp_path / "robot.yaml")
    assert result.exit_code == 0, result.exception
    assert result.stdout.count(": 212x120 at 10.0 Hz") == (1 if kind == "cloud" else 2)
    assert "pvn3d.launch.py" in result.stdout
    parameters = read_parameters(tmp_path / "robot.yaml", "pvn3d")
    assert ("cloud_topic" if kind == "cloud" else "depth_topic") in parameters
    replayed = in_this_process("replay", bag, "--params", tmp_path / "robot.yaml")
    assert_found(list(read_poses(replayed.stdout.splitlines()[-1])), TRUTH)
