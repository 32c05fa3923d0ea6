import json
import os

import numpy as np
import pytest

from bev_perception.bags.reader import Bag
from bev_perception.bags.writer import write_bag
from bev_perception.benchmark.bench import FIGURES
from bev_perception.bevdet.bench.agreement import recovered
from bev_perception.bevdet.detector import Detector
from bev_perception.output_files import require_replaceable
from bev_perception.results.boxes.messages import read_detected_objects
from test.box_lines import as_records, read_jsonl
from test.command import bev_perception, in_this_process
from test.drives import Drive

BASE_INSTALL_LACKS = ["rclpy", "torch", "onnx", "safetensors", "cuda", "tensorrt_rtx"]


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    return write_bag(tmp_path_factory.mktemp("bags") / "drive", Drive().messages())


def test_replay_needs_neither_ros_nor_pytorch(bag, small_model, tmp_path):
    options = "--model", small_model(), "--score-threshold", 0.05, "--jsonl", tmp_path / "a/b.jsonl"
    result = bev_perception("replay", bag, *options, without=BASE_INSTALL_LACKS)
    assert result.returncode == 0, result.stderr
    assert "4/4" not in result.stderr  # No progress bar goes into a pipe.
    detector = Detector.load(small_model(), 3, "onnxruntime")
    lines = read_jsonl((tmp_path / "a/b.jsonl").read_text())
    for line, frame in zip(lines, Drive().frames(), strict=True):
        assert (line["stamp_ns"], line["frame_id"]) == (frame.stamp_ns, "base_link")
        expected = detector.detect(frame, 0.05)
        assert {box["velocity"] is not None for box in line["boxes"]} == {expected.velocity_known}
        expected.array["velocity"] *= expected.velocity_known
        assert recovered(expected.array, as_records(line["boxes"])) == 1


def test_options_override_the_parameter_file(bag, small_model, tmp_path):
    parameters = {"model": f"{small_model()}/", "score_threshold": 1, "use_sim_time": True}
    parameters |= {"engine": "onnxruntime", "image_topics": ["cam0/image_raw/"]}
    file = tmp_path / "parameters.yaml"
    file.write_text(json.dumps({"robot": {"bevdet4d": {"ros__parameters": parameters}}}))
    strict = bev_perception("replay", bag, "--params", file)
    assert "Cameras: /cam0/image_raw/compressed\n" in strict.stderr
    assert [line["boxes"] for line in read_jsonl(strict.stdout)] == [[]] * 4
    lax = bev_perception("replay", bag, "--params", file, "--score-threshold", 0)
    assert [bool(line["boxes"]) for line in read_jsonl(lax.stdout)] == [True] * 4


def test_mistakes_get_one_line_and_cost_nothing(bag, small_model, tmp_path):
    (tmp_path / "typo.yaml").write_text("/**:\n  ros__parameters:\n    score_treshold: 0.5\n")
    earlier = '{"stamp_ns":1,"frame_id":"base_link","boxes":[]}\n'
    (tmp_path / "old.jsonl").write_text(earlier)
    metadata, model = (bag / "metadata.yaml").read_text(), ("--model", small_model())
    for arguments, cause in [
        ([bag], "give --model"),
        ([bag, "--model", tmp_path], "is not a model folder"),
        ([tmp_path / "absent", *model], "does not exist"),
        ([tmp_path, *model], "cannot be read as a rosbag"),
        ([bag, *model, "--score-threshold", 2], "score_threshold"),
        ([bag, *model, "--params", tmp_path / "typo.yaml"], "score_treshold: unknown name"),
        ([bag, *model, "--jsonl", bag / "metadata.yaml"], "is not a file of results"),
    ]:
        result = bev_perception("replay", "--jsonl", tmp_path / "old.jsonl", *arguments)
        assert (result.returncode, result.stderr.count("\n")) == (1, 1), result.stderr
        assert cause in result.stderr
    assert sorted(os.listdir(tmp_path)) == ["old.jsonl", "typo.yaml"]
    assert (tmp_path / "old.jsonl").read_text() == earlier
    assert (bag / "metadata.yaml").read_text() == metadata


def test_a_missing_extra_gives_its_install_command():
    result = bev_perception("import", "a.pth", "-o", "model", without=["torch"])
    assert "torch is not installed: run pip install '.[torch]'" in result.stderr


def test_bench_reports_both_sides_and_their_agreement(bag, small_model, engine, tmp_path):
    options = "--model", small_model(), "--bag", bag, "--rig", "1x200x150", "--engine", engine
    options += "--seconds", 0, "--no-interfaces", "--json", tmp_path / "bench.json"
    result = in_this_process("bench", *options)
    assert result.exit_code == 0, result.exception
    cases = json.loads((tmp_path / "bench.json").read_text())["cases"]
    inputs = "jpeg", "raw"
    kinds = *inputs, "jpeg, the most boxes", *(f"{k}, staggered, 50 boxes" for k in inputs)
    assert [case["name"] for case in cases] == [
        *(f"temporal, 3 x 320x180 {kind}" for kind in kinds),
        *(f"temporal, 1 x 200x150 {kind}" for kind in inputs),
    ]
    for case in cases:
        assert f"{case['ms']:.2f} ms median" in result.stdout
        assert case["baseline_ms"] == min(each["baseline_ms"] for each in case["baselines"])
        assert case["agreement"] >= 0.9
    assert {"image stage", "lift_pool", "bev stage", "rotated_nms"} < cases[0]["stages_ms"].keys()
    require_replaceable(tmp_path / "bench.json", FIGURES)
    for typed in ("6", "1600x900", "0x9x9", "99x9x9"):
        assert "is no CAMERASx" in str(in_this_process("bench", "--rig", typed).exception)
    assert "nor one of bevdet-r50, " in str(in_this_process("bench", "--model", "r50").exception)


def test_results_as_a_bag(bag, small_model, tmp_path):
    replay = (
        "replay",
        bag,
        "--model",
        small_model(),
        "--score-threshold",
        0.05,
        "--start-offset",
        0.4,
    )
    outputs = "--out", tmp_path / "out", "--jsonl"
    assert "overlap" in bev_perception(*replay, *outputs, tmp_path / "out/a.jsonl").stderr
    assert "already exists" in bev_perception(*replay, "--out", bag).stderr
    result = bev_perception(*replay, *outputs, tmp_path / "a.jsonl", without=BASE_INSTALL_LACKS)
    assert result.returncode == 0, result.stderr
    last = read_jsonl((tmp_path / "a.jsonl").read_text())[-1]
    with Bag(tmp_path / "out") as written:
        assert {written.count(topic) for topic in written.topics} == {3}
        messages = dict(written.messages(written.topics))
    boxes = list(read_detected_objects(messages["/bevdet4d/objects"]))
    for field in ("center", "velocity"):
        expected = [box[field] for box in last["boxes"]]
        np.testing.assert_allclose([getattr(box, field) for box in boxes], expected, atol=1e-5)
    clear, cube, *_ = messages["/bevdet4d/markers"].markers
    assert (clear.action, cube.type, cube.pose.position.x) == (3, 1, boxes[0].center[0])
    [pose] = messages["/tf"].transforms
    assert (pose.header.frame_id, pose.child_frame_id) == ("odom", "base_link")
