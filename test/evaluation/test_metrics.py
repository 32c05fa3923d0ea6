import gzip
import json

import numpy as np
import pytest
from hypothesis import given

from bev_perception.evaluation.metrics import SCORED_BOX, score, within_range
from test.ops.running import randoms
from test.reference import ROOT, needs
from test.results import CLASSES, read_jsonl


def scene(random, count=40):
    boxes = np.zeros(count, SCORED_BOX)
    boxes["frame"], boxes["center"][:, 0] = np.divmod(np.arange(count), 4)
    boxes["center"] *= 10
    boxes["size"], boxes["score"] = random.uniform(1, 4, (count, 3)), random.uniform(0.1, 1, count)
    boxes["velocity"], boxes["attribute"] = random.normal(size=(count, 2)), "moving"
    return boxes


@given(randoms)
def test_known_errors_are_reported_in_any_order(random):
    truth = scene(random)
    found = random.permutation(truth)
    found["center"][:, 1] += 0.75
    found["velocity"][:, 0] += 0.4
    found["yaw"] += 2 * np.pi - 0.2
    found["size"][:, 0] *= 2
    metrics = score(truth, found, {0: "car"})
    expected = {
        "mAP": 0.75,
        "mATE": 0.75,
        "mASE": 0.5,
        "mAOE": 0.2,
        "mAVE": 0.4,
        "mAAE": 0,
        "NDS": 0.69,
    }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, abs=1e-5)


def test_misses_and_duplicates_cost_precision():
    truth = scene(np.random.default_rng(0))
    assert score(truth, truth[:0], {0: "car"})["NDS"] == 0
    assert score(truth, truth[:20], {0: "car"})["mAP"] == pytest.approx(40 / 90)
    assert score(truth, np.tile(truth, 2), {0: "car"})["mAP"] < 0.55


@needs("eval")
def test_bevdet_reference_scene_scores_as_in_the_devkit():
    def read(name):
        rows = [
            (
                b["center"],
                b["size"],
                b["yaw"],
                b["velocity"] or [np.nan] * 2,
                b.get("score", 1),
                CLASSES.index(b["label"]),
                frame["stamp_ns"],
                b.get("attribute", ""),
            )
            for frame in read_jsonl(gzip.decompress((ROOT / "eval" / name).read_bytes()))
            for b in frame["boxes"]
        ]
        return within_range(np.array(rows, SCORED_BOX), CLASSES)

    metrics = score(read("truth.jsonl.gz"), read("detections.jsonl.gz"), dict(enumerate(CLASSES)))
    expected = json.loads((ROOT / "eval/expected.json").read_text())
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, abs=1e-4)
