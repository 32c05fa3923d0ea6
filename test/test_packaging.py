"""Each way of installing finds the kernels, the configuration and the launch file."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
REPORT = """
from bev_perception.compute.compiler import KERNEL_FOLDER, compile_kernels
from bev_perception.ros.dds import CONFIG
from bev_perception.bevdet.detector import Detector
from bev_perception.messages.typestore import typestore
Detector.load("demo", 1, "onnxruntime"), typestore()
compile_kernels("decode", {}, "sm_87")
print(KERNEL_FOLDER, (CONFIG / "fastdds.xml").is_file())
"""
COLCON = "-m", "colcon", "build", "--merge-install", "--base-paths", "source"
PIP = "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--ignore-installed"


@pytest.mark.parametrize(
    "command",
    [COLCON, (*COLCON, "--symlink-install"), (*PIP, "--prefix", "install", "./source")],
    ids=["colcon", "colcon-symlink", "pip"],
)
def test_installation(tmp_path, command):
    ignored = shutil.ignore_patterns(".*", "*.egg-info", "build", "install", "log")
    shutil.copytree(ROOT, tmp_path / "source", symlinks=True, ignore=ignored)
    subprocess.run([sys.executable, *command], cwd=tmp_path, check=True)
    prefix = tmp_path / "install"
    if "--symlink-install" not in command:
        shutil.rmtree(tmp_path / "source")
    site = next(prefix.glob("lib/python*/site-packages"))
    setup = ". install/setup.sh" if "colcon" in command else f"export PYTHONPATH={site}"
    script = f'{setup} && "$0" -c "$1" && install/bin/bev-perception --help'
    output = subprocess.check_output(
        ["sh", "-c", script, sys.executable, REPORT], cwd=tmp_path, text=True
    )
    plugins, has_config = output.splitlines()[0].split()
    assert (Path(plugins).is_relative_to(tmp_path), has_config) == (True, "True")
    assert "replay" in output
    assert os.access(prefix / "lib/bev_perception/bevdet4d", os.X_OK)
    for file in ("launch/bevdet4d.launch.py", "config/bevdet4d.yaml", "package.xml"):
        assert (prefix / "share/bev_perception" / file).is_file()
    assert (prefix / "share/ament_index/resource_index/packages/bev_perception").exists()
