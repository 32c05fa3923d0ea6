"""A command whose disk fills up fails, names the file, and leaves nothing of it."""

import subprocess
import sys

import pytest

from test.namespaces import in_namespaces
from test.simulated import simulated_bag

SCRIPT = """mount -t tmpfs -o size=4k tmpfs disk || exit
"$@"
echo "status $?" && ls -A disk"""
MAIN = "-m", "bev_perception"
SQLITE_BAG = """
from pathlib import Path
from bev_perception.cli import main
from bev_perception.bags.writer import write_bag
from bev_perception.simulation.driving.drive import Drive, DriveSettings
main.app = lambda **_: write_bag(Path("disk/made"), next(iter(Drive(DriveSettings()))), "SQLITE3")
main.main()
"""


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    return simulated_bag(tmp_path_factory.mktemp("bags") / "drive", seconds=2, rate=2)


@pytest.mark.parametrize(
    "arguments",
    [
        (*MAIN, "replay", "bag", "--model", "demo", "--jsonl", "disk/made"),
        (*MAIN, "replay", "bag", "--model", "demo", "--out", "disk/made"),
        (*MAIN, "replay", "bag", "--model", "demo", "--video", "disk/made.mp4"),
        (*MAIN, "export", "demo", "-o", "disk/made"),
        ("-c", SQLITE_BAG),
    ],
    ids=["jsonl", "mcap", "video", "onnx", "sqlite3"],
)
def test_a_full_disk(bag, tmp_path, arguments):
    (tmp_path / "disk").mkdir()
    (tmp_path / "bag").symlink_to(bag)
    command = in_namespaces("--mount", "sh", "-c", SCRIPT, "sh", sys.executable, *arguments)
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.stdout, "Traceback" in result.stderr) == ("status 1\n", False), result.stderr
    last_line = result.stderr.splitlines()[-1]
    assert "disk/made" in last_line
    assert "No space left" in last_line or "disk is full" in last_line
