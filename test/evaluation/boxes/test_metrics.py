import json

import numpy as np
import pytest
from hypothesis import given, settings

from bev_perception.evaluation.boxes.evaluation import Evaluation
from bev_perception.evaluation.boxes.files import score_files
from bev_perception.evaluation.boxes.metrics import class_scores, figures
from bev_perception.evaluation.boxes.records import SCORED_BOX
from test.ops.running import randoms
from test.reference import ROOT, needs


def scene(random, count=40):
    boxes = np.zeros(count, SCORED_BOX)
    boxes["frame"], boxes["center"][:, 0] = np.divmod(np.arange(count), 4)
    boxes["center"] *= 10
    boxes["size"], boxes["score"] = random.uniform(1, 4, (count, 3)), random.uniform(0.1, 1, count)
    boxes["velocity"], boxes["attribute"] = random.normal(size=(count, 2)), 1
    return boxes


def score(truth, found):
    return figures(class_scores(truth, found, {0: "car"}))


def file_metrics(truth, found):
    return Evaluation([score_files(truth, found, None)], every_class=True).metrics()


@given(randoms)
def test_known_errors_are_reported_in_any_order(random):
    truth = scene(random)
    found = random.permutation(truth)
    found["center"][:, 1] += 0.75
    found["velocity"][:, 0] += 0.4
    found["yaw"] += 2 * np.pi - 0.2
    found["size"][:, 0] *= 2
    metrics = score(truth, found)
    expected = {"mAP": 0.75, "mATE": 0.75, "mASE": 0.5, "mAOE": 0.2, "mAVE": 0.4, "NDS": 0.69}
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, abs=1e-5)


def test_misses_and_duplicates_cost_precision():
    truth = scene(np.random.default_rng(0))
    assert score(truth, truth[:0])["NDS"] == 0
    assert score(truth, truth[:20])["mAP"] == pytest.approx(40 / 90)
    assert score(truth, np.tile(truth, 2))["mAP"] < 0.55


@given(random=randoms)
@settings(max_examples=15)
def test_random_scenes_score_as_in_the_devkit(tmp_path_factory, random):
    devkit = pytest.importorskip("test.evaluation.boxes.devkit")
    files = devkit.write_scene(tmp_path_factory.mktemp("scene"), random, random.integers(1, 14))
    metrics, (expected, by_class) = file_metrics(*files), devkit.devkit_metrics(*files)
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, abs=1e-9)
    assert {name: row["AP"] for name, row in metrics["classes"].items()} == pytest.approx(by_class)


@needs("eval")
def test_bevdet_reference_scenes_score_as_in_the_devkit():
    for file in sorted((ROOT / "eval").rglob("expected.json")):
        metrics = file_metrics(*(file.with_name(f"{n}.jsonl.gz") for n in ("truth", "detections")))
        expected = json.loads(file.read_text())
        assert {name: metrics[name] for name in expected} == pytest.approx(expected, abs=1e-4)
    assert metrics["frames"]
