"""An output replaces an earlier output of its kind, and no other file."""

import json
import os
import shutil

import cv2
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from bev_perception.benchmark.bench import FIGURES
from bev_perception.bevdet.doctor.views_picture import VIEWS
from bev_perception.datasets.nuscenes.submission import write_submission
from bev_perception.deployment.single_graph import SINGLE_GRAPH
from bev_perception.doctor.parameters import PARAMETERS
from bev_perception.drawing.video import VIDEO
from bev_perception.errors import PerceptionError
from bev_perception.output_files import require_replaceable, text_output
from bev_perception.results.jsonl import results_file
from test.command import in_this_process
from test.simulated import simulated_bag

REPLAY = "replay BAG --model demo --engine onnxruntime"
EVAL = "eval BAG --model demo --engine onnxruntime --out ."
COMMANDS = {
    "boxes.jsonl": f"{REPLAY} --jsonl boxes.jsonl",
    "boxes.mp4": f"{REPLAY} --video boxes.mp4",
    "robot.yaml": "doctor BAG -o robot.yaml",
    "graph.onnx": "export demo -o graph.onnx",
    "metrics.json": EVAL,
    "report.html": EVAL,
}
OTHER_COMMANDS = {
    "views.png": "doctor BAG --model demo --views views.png",
    "bench.json": "bench --model demo --json bench.json",
    "graph.plan": "export demo -o graph.onnx --plan graph.plan",
    "keypoints.json": "keypoints mesh.ply -o keypoints.json",
    "out": f"{REPLAY} --out out",
    "bag": "simulate -o bag",
    "imported": "import weights.pth -o imported",
    "int8": "quantize demo --bag BAG -o int8",
    "trained": "train -o trained",
    "model.checkpoint": "train -o model",
}


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    return simulated_bag(tmp_path_factory.mktemp("bags") / "drive", seconds=1, rate=2)


@pytest.fixture
def run(bag, tmp_path, monkeypatch):
    """Runs a command in the test's folder, and returns its error or None."""
    monkeypatch.chdir(tmp_path)
    return lambda line: in_this_process(*[bag if w == "BAG" else w for w in line.split()]).exception


@pytest.mark.parametrize(("name", "command"), (COMMANDS | OTHER_COMMANDS).items())
def test_a_recording_under_the_outputs_name_survives(bag, run, tmp_path, name, command):
    shutil.copy(bag / "drive.mcap", tmp_path / name)
    error = run(command)
    assert (type(error), name in str(error)) == (PerceptionError, True), error
    assert (tmp_path / name).read_bytes() == (bag / "drive.mcap").read_bytes()
    assert os.listdir(tmp_path) == [name]


@pytest.mark.parametrize(("name", "command"), COMMANDS.items())
def test_an_empty_file_and_an_earlier_output_are_replaced(run, tmp_path, name, command):
    (tmp_path / name).touch()
    for _ in range(2):
        before = (tmp_path / name).stat().st_ino
        assert run(command) is None
        assert (tmp_path / name).stat().st_ino != before


def test_parameters_survive_any_tuning(run, tmp_path):
    file = tmp_path / "robot.yaml"
    assert run(COMMANDS[file.name]) is None
    written = file.read_text()
    added = f"{written}    score_threshold: 0.47\n"
    for tuned in (added, written.replace("base_link", "body"), f"{written}# A note.\n"):
        file.write_text(tuned)
        assert "tuned values" in str(run(COMMANDS[file.name]))
        assert file.read_text() == tuned
    file.write_text(added)
    assert run("doctor BAG --params robot.yaml -o new.yaml") is None
    assert "score_threshold: 0.47" in (tmp_path / "new.yaml").read_text()


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_of_the_outputs_kind_survives_under_any_name(run, tmp_path, link):
    assert run(COMMANDS["robot.yaml"]) is None
    link(tmp_path / "robot.yaml", tmp_path / "alias.yaml")
    for read, written in (("robot", "alias"), ("alias", "robot"), ("robot", "absent/../robot")):
        error = run(f"doctor BAG --params {read}.yaml -o {written}.yaml")
        assert "part of the input" in str(error)


def test_other_files_of_the_same_format_survive(run, small_model, tmp_path):
    empty = '{"stamp_ns":1,"frame_id":"base_link","boxes":[]}\n'
    label = '{"stamp_ns":2,"frame_id":"base_link","boxes":[{"label":"car","yaw":0}]}\n'
    for theirs in (empty + label, json.dumps(json.loads(empty))):
        (tmp_path / "boxes.jsonl").write_text(theirs)
        assert "not a file of results" in str(run(COMMANDS["boxes.jsonl"]))

    film = cv2.VideoWriter("boxes.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 10, (64, 48))
    film.write(np.zeros((48, 64, 3), np.uint8))
    film.release()
    assert "not marked as a video" in str(run(COMMANDS["boxes.mp4"]))

    shutil.copy(small_model() / "bev.onnx", "graph.onnx")
    assert "not marked as a graph" in str(run(COMMANDS["graph.onnx"]))

    (tmp_path / "metrics.json").write_text('{"mAP": 0.4, "NDS": 0.5}')
    assert "not a file of metrics" in str(run(EVAL))

    submission = tmp_path / "submission.json"
    write_submission(submission, {"token": "[]"})
    write_submission(submission, {"other": "[]"})
    submission.write_text(json.dumps(json.loads(submission.read_text())))
    with pytest.raises(PerceptionError, match="not a submission that"):
        write_submission(submission, {"token": "[]"})


def test_a_file_that_appears_during_the_work_survives(tmp_path):
    file = tmp_path / "boxes.jsonl"
    with (
        pytest.raises(PerceptionError, match="already exists"),
        text_output(file, results_file("boxes")),
    ):
        file.write_text("mine")
    assert file.read_text() == "mine"


@pytest.mark.parametrize(
    "kind", [results_file("boxes"), VIDEO, VIEWS, PARAMETERS, SINGLE_GRAPH, FIGURES]
)
@given(content=st.binary(min_size=1) | st.text(min_size=1).map(str.encode))
@example(content=b"[" * 100_000)
def test_arbitrary_content_is_refused_with_a_message(tmp_path, kind, content):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(PerceptionError, match="already exists"):
        require_replaceable(tmp_path / "file", kind)
