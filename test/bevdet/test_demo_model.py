"""What the trained model shows of the whole pipeline, on seeds that training never uses."""

import numpy as np
import pytest

from bev_perception.bags.writer import write_bag
from bev_perception.bevdet.config import read_config
from bev_perception.bevdet.settings import BevDetSettings
from bev_perception.bevdet.training.recipe import COMPACT
from bev_perception.engines.model_folder import DEMO_MODEL, ModelFolder
from bev_perception.evaluation.boxes.matching import matches as match
from bev_perception.sensors.stamps import SECOND, stamp_ns
from bev_perception.simulation.driving.drive import START_NS
from test.replaying import evaluate_boxes
from test.simulated import messages, simulated_bag


def scored(bag, engine="onnxruntime", **parameters):
    return evaluate_boxes(bag, BevDetSettings(model="demo", engine=engine, **parameters))


def speeds(scorecard):
    """The true and the reported speed of each confident box that has a velocity."""
    truth, found = scorecard.truth, scorecard.detections
    found = found[(found["score"] > 0.3) & ~np.isnan(found["velocity"][:, 0])]
    [matches] = match(truth, found, [2.0])
    return [
        np.hypot(*boxes["velocity"].T)
        for boxes in (truth[matches[matches >= 0]], found[matches >= 0])
    ]


def test_it_is_the_recipes_network_and_fits_its_budget():
    assert read_config(ModelFolder("demo")) == COMPACT
    assert sum(file.stat().st_size for file in DEMO_MODEL.iterdir()) < 15e6


def test_alignment_matters(engine, tmp_path):
    bag = simulated_bag(tmp_path / "bag", seed=11, seconds=10, rate=2, speed=10, turn_radius=40)
    aligned, withheld = scored(bag, engine), scored(bag, engine, odom_frame="base_link")
    true, reported = speeds(aligned)
    parked = reported[true < 1e-3]
    errors = aligned.metrics()["mAVE"], withheld.metrics()["mAVE"]
    print(
        f"{len(parked)} parked: {parked.mean():.3f}, {np.percentile(parked, [95, 100])}; {errors}"
    )
    assert len(parked) > 50
    assert np.percentile(parked, 95) < 0.5
    assert aligned.metrics()["mAP"] >= 0.5
    assert errors[0] <= 0.6
    assert errors[1] >= 3 * errors[0]


def test_speeds_do_not_depend_on_the_frame_rate(tmp_path):
    ratios = {}
    for rate in (2, 7, 12, 30):
        whole = messages(seed=12, seconds=2.6, rate=rate)

        def index(message, rate=rate):
            return int((stamp_ns(message) - START_NS) / SECOND * rate + 0.01)

        gappy = [m for m in whole if "image" not in m[1] or index(m[2]) % 10 != 4]
        for name, recorded in ((f"{rate} Hz", whole), (f"{rate} Hz with gaps", gappy)):
            true, reported = speeds(scored(write_bag(tmp_path / name, recorded)))
            assert (true > 2).sum() >= 10
            ratios[name] = np.median(reported[true > 2] / true[true > 2])
    print({name: f"{ratio:.3f}" for name, ratio in ratios.items()})
    assert max(ratios.values()) < 1.1 * min(ratios.values())
    assert list(ratios.values()) == pytest.approx([1] * len(ratios), abs=0.1)
