"""The family of docs/extending.md, added to a copy of the package as that page says."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from bev_perception.bags.reader import Bag
from bev_perception.bags.writer import write_bag
from bev_perception.messages.typestore import blank
from bev_perception.sensors.stamps import stamped
from test.box_lines import read_jsonl
from test.command import bev_perception
from test.drives import MS, START, raw_image

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r'^```(python|diff) title="(.*?)"\n(.*?)^```', re.MULTILINE | re.DOTALL)
ILLUMINANCE = "sensor_msgs/msg/Illuminance"
GREYS = 51, 102, 204
LUX = [200, 400, 800]
"""What the checkpoint below reads from those images."""


def image(index):
    return raw_image(
        np.full((72, 128, 3), GREYS[index], np.uint8), "rgb8", START + index * 200 * MS
    )


def apply_diff(file, diff):
    lines = diff.splitlines(keepends=True)
    old = "".join(line[1:] for line in lines if line[0] != "+")
    new = "".join(line[1:] for line in lines if line[0] != "-")
    assert file.read_text().count(old) == 1
    file.write_text(file.read_text().replace(old, new))


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    """A folder with the extended package, its MODEL, and a BAG whose truth is 10 lux off."""
    root = tmp_path_factory.mktemp("extended")
    for folder in "bev_perception", "scripts":
        shutil.copytree(ROOT / folder, root / folder)
    shutil.copy(ROOT / "pyproject.toml", root)
    edited = set()
    for language, name, text in BLOCK.findall((ROOT / "docs/extending.md").read_text()):
        if language == "diff":
            apply_diff(root / name, text)
            edited.add(name)
        else:
            assert not (root / name).exists()
            (root / name).parent.mkdir(exist_ok=True)
            (root / name).write_text(text)
    assert edited == {"bev_perception/cli/families.py", "pyproject.toml"}

    weights = {"meter.weight": torch.full((1, 3, 4, 4), 1000 / 48), "meter.bias": torch.zeros(1)}
    torch.save(weights, root / "meter.pth")
    run(root, "import meter.pth -o MODEL")
    entries = []
    for index, lux in enumerate(LUX):
        stamp = START + index * 200 * MS
        truth = stamped(blank(ILLUMINANCE), stamp, "sensor")
        truth.illuminance = lux + 10
        entries.append((stamp, "/front/image_raw", image(index)))
        entries.append((stamp, "/ground_truth/illuminance", truth))
    write_bag(root / "BAG", entries)
    return root


def run(root, command):
    result = bev_perception(*command.split(), cwd=root)  # Python looks there first.
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


def test_the_layers_still_hold(copy):
    linter = Path(sys.executable).with_name("lint-imports")
    if not linter.exists():
        pytest.skip("`make test` installs import-linter")
    result = subprocess.run([linter, "--no-cache"], cwd=copy, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_it_builds_and_replays_with_the_parameters_that_doctor_wrote(copy):
    assert "passed its self-check" in run(copy, "build MODEL")
    report = run(copy, "doctor BAG --model MODEL -o robot.yaml")
    assert "ok   /front/image_raw: 128x72 at 5.0 Hz" in report
    assert "lightmeter.launch.py" in report
    (copy / "readings.jsonl").write_text('{"stamp_ns":1,"frame_id":"","readings":[]}\n')
    run(copy, "replay BAG --params robot.yaml --jsonl readings.jsonl --out READINGS")
    lines = read_jsonl((copy / "readings.jsonl").read_text())
    assert [line["readings"][0]["lux"] for line in lines] == pytest.approx(LUX, abs=1)
    with Bag(copy / "READINGS") as bag:
        recorded = bag.messages(["/lightmeter/front/illuminance"])
        assert [message.illuminance for _, message in recorded] == pytest.approx(LUX, abs=1)


def test_it_is_scored_resumed_and_gated(copy):
    assert "The mean error is" in run(copy, "eval BAG --model MODEL --out scores")
    metrics = json.loads((copy / "scores/metrics.json").read_text())
    assert (metrics["error"], metrics["frames"]) == (pytest.approx(10, abs=1), 3)
    (copy / "better.json").write_text(json.dumps(metrics | {"error": 5}))
    command = "eval BAG --model MODEL --out scores --baseline better.json"
    again = bev_perception(*command.split(), cwd=copy)
    assert (again.returncode, "Resuming: 1 of 1" in again.stderr) == (3, True)


def test_a_command_that_it_leaves_out_is_refused(copy):
    result = bev_perception("quantize", "MODEL", "--bag", "BAG", "-o", "INT8", cwd=copy)
    assert "`quantize` does not take models of the family lightmeter" in result.stderr


def test_its_node_publishes(copy, start_node, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(copy))
    node = start_node(script=copy / "scripts/lightmeter", model=str(copy / "MODEL"))
    heard = node.listen("/lightmeter/camera/illuminance", ILLUMINANCE)
    messages = [("/camera/image_raw", image(1))]
    node.connect(messages)
    node.play(messages)
    node.wait_until(lambda: heard, 60)
    assert heard[0].illuminance == pytest.approx(LUX[1], abs=1)
    node.next_report()
    assert node.counts()["frames"] == 1
    assert node.interrupt() == 0
