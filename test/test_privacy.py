"""No entry point starts a library's telemetry. They run without a network, in case one does."""

import os
import subprocess
import sys

import pytest

from test.namespaces import in_namespaces
from test.simulated import simulated_bag

ENTRY_POINTS = {
    "command": ("-m", "bev_perception", "replay", "bag", "--model", "demo"),
    "api": ("-c", "from bev_perception.bevdet.detector import Detector; Detector.load('demo', 1)"),
    "quantiser": ("-c", "import bev_perception.deployment.int8.stage"),
}


@pytest.mark.parametrize("arguments", ENTRY_POINTS.values(), ids=ENTRY_POINTS)
def test_no_device_id_or_event_is_stored(tmp_path, arguments):
    simulated_bag(tmp_path / "bag", seconds=0.5, rate=2)
    home = tmp_path / "home"
    home.mkdir()
    # Variables such as CI would turn ONNX Runtime's telemetry off by themselves.
    kept = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    environment = kept | {"HOME": str(home), "TMPDIR": str(home), "CUDA_VISIBLE_DEVICES": ""}
    command = in_namespaces("--net", sys.executable, *arguments)
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    assert [path for path in home.rglob("*") if path.is_file()] == []
