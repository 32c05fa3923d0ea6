"""replay, build and bench with the 2D models."""

import json
import shutil

import cv2
import numpy as np
import pytest

from bev_perception.bags.reader import Bag
from bev_perception.bags.writer import write_bag
from bev_perception.benchmark.stand_ins import jpeg, texture
from bev_perception.instances.detector import InstanceDetector
from bev_perception.output_files import require_replaceable
from bev_perception.results.jsonl import results_file
from bev_perception.ros.parameter_file import read_parameters
from bev_perception.sensors.image import RawImage
from test.command import bev_perception, in_this_process
from test.drives import MS, START, compressed_image, raw_image
from test.instances.classifiers import write_classifier
from test.instances.labelled import labelled_bag
from test.small_models import INSTANCE_CONFIGS

PIXELS = [texture((160, 90), seed) for seed in range(4)]


@pytest.fixture
def bag(tmp_path):
    """Two cameras at different rates, without CameraInfo, and with one damaged image."""
    entries = []
    for index, pixels in enumerate(PIXELS):
        stamp = START + index * 100 * MS
        entries.append((stamp, "/front/image_raw", raw_image(pixels, "rgb8", stamp)))
        if index < 3:
            data = jpeg(texture((96, 128), index))[: 900 if index == 1 else None]
            entries.append(
                (stamp + MS, "/arm/image/compressed", compressed_image(data, stamp + MS))
            )
    return write_bag(tmp_path / "bag", entries)


@pytest.mark.parametrize("name", INSTANCE_CONFIGS)
def test_replay_gives_every_image_its_own_instances(
    bag, small_model, engine, tmp_path, name, caplog
):
    classifier = {"classifier": write_classifier(tmp_path / "c.onnx"), "classifier_labels": "r,g,b"}
    values = classifier | {
        "model": str(small_model(name)),
        "score_threshold": 0.05,
        "engine": engine,
    }
    (tmp_path / "p.yaml").write_text(json.dumps({"instances": {"ros__parameters": values}}))
    outputs = {"--params": "p.yaml", "--jsonl": "i.jsonl", "--out": "out", "--video": "i.mp4"}
    result = in_this_process(
        "replay", bag, *(f"{key}={tmp_path / name}" for key, name in outputs.items())
    )
    assert result.exit_code == 0, result.exception
    assert "/arm/image/compressed sent an image that is no whole JPEG or PNG (1x)" in caplog.text

    require_replaceable(tmp_path / "i.jsonl", results_file("instances"))
    lines = [json.loads(line) for line in (tmp_path / "i.jsonl").read_text().splitlines()]
    assert [line["size"][0] for line in lines] == [160, 96, 160, 160, 96, 160]
    expected = InstanceDetector.load(small_model(name), 1, engine).detect(
        [*map(RawImage, PIXELS)], 0.05
    )
    front = [line["instances"] for line in lines if line["topic"] == "/front/image_raw"]
    with Bag(tmp_path / "out") as out:
        arrays, ids = (
            [m for _, m in out.messages([f"/instances/front/{t}"])] for t in ("detections", "ids")
        )
    for found, listed, array in zip(expected, front, arrays, strict=True):
        assert len(found) > 5
        for each, entry, detection in zip(found, listed, array.detections, strict=True):
            assert (entry["label"], entry["box"]) == (each.label, pytest.approx(each.box, abs=0.01))
            names = [result.hypothesis.class_id for result in detection.results]
            assert names == [each.label, f"attribute:{entry['attribute']}"]
            middle = detection.bbox.center.position
            assert (
                middle.x - detection.bbox.size_x / 2,
                middle.y + detection.bbox.size_y / 2,
            ) == pytest.approx(each.box[::3], abs=1e-3)
    np.testing.assert_array_equal(
        [m.data for m in ids], [f.ids.ravel() for f in expected if f.ids is not None]
    )
    assert cv2.VideoCapture(str(tmp_path / "i.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 4


def test_the_base_install_is_enough(bag, small_model):
    blocked = ["torch", "torchvision", "rclpy", "onnx", "cuda"]
    result = bev_perception("replay", bag, "--model", small_model("solov2"), without=blocked)
    assert len(result.stdout.splitlines()) == 6, result.stderr


def test_build_and_bench(bag, small_model, engine, tmp_path):
    model = "--model", small_model("solov2"), "--engine", engine
    assert in_this_process("build", *model[1:], "--size", "320x200").exit_code == 0
    result = in_this_process(
        "bench", *model, "--bag", bag, "--seconds", 0, "--no-interfaces", "--json", tmp_path / "b"
    )
    assert result.exit_code == 0, result.exception
    cases = json.loads((tmp_path / "b").read_text())["cases"]
    assert [len(case["instances"]) for case in cases] == [1, 6]
    assert min(case["agreement"] for case in cases) > 0.6


def test_eval_scores_the_boxes_and_resumes(bag, small_model, engine, tmp_path, caplog):
    caplog.set_level("INFO")
    model = small_model("faster_rcnn")
    options = "--model", model, "--engine", engine, "--out", tmp_path / "scores"
    refusal = in_this_process("eval", bag, *options).exception
    assert "record /ground_truth/arm/detections or /ground_truth/front/detections" in str(refusal)

    labelled = labelled_bag(tmp_path / "labelled", model, engine)
    for _ in range(2):
        result = in_this_process("eval", labelled, *options)
        assert "Unpaired, and not scored: 1 images" in result.stdout, result.exception
        metrics = json.loads((tmp_path / "scores/metrics.json").read_text())
        assert (metrics["frames"], metrics["mAP"] > 0.98) == (2, True)
    assert "Resuming: 1 of 1" in caplog.text

    shifted = labelled_bag(tmp_path / "shifted", model, engine, shift=3)
    baseline = shutil.copy(tmp_path / "scores/metrics.json", tmp_path)
    result = in_this_process("eval", shifted, *options, "--baseline", baseline)
    assert (result.exit_code, "mAP75 went from" in result.output) == (3, True)


def test_doctor_describes_each_camera_and_names_one_that_fails(bag, small_model, engine, tmp_path):
    options = "--model", small_model("solov2"), "--engine", engine
    result = in_this_process("doctor", bag, *options, "-o", tmp_path / "robot.yaml")
    assert "ok   /arm/image/compressed: 96x128" in result.stdout, result.exception
    parameters = read_parameters(tmp_path / "robot.yaml", "instances")
    assert sorted(parameters["image_topics"]) == ["/arm/image/compressed", "/front/image_raw"]

    entries = [
        (START, "/front/image_raw", raw_image(PIXELS[0], "rgb8")),
        (START, "/arm/image/compressed", compressed_image(jpeg(PIXELS[0])[:900])),
    ]
    result = in_this_process("doctor", write_bag(tmp_path / "broken", entries), *options)
    assert (result.exit_code, "FAIL /arm/image/compressed" in result.stdout) == (1, True)
