"""How a node's process starts and stops, with a node that does nothing else."""

import os
import subprocess
import sys

import pytest

pytest.importorskip("rclpy")

SCRIPT = """
import os, signal, sys
from rclpy.node import Node
from bev_perception.ros.process import run_node

signal.signal(signal.SIGHUP, signal.SIG_DFL)

def callback():
    try:
        signal.raise_signal(signal.Signals[os.environ["ENDING"]])
    except KeyboardInterrupt:  # As rclpy does while it converts a message.
        raise RuntimeError("Unable to convert call argument") from None
    print("finished")

def make_node():
    node = Node("idle")
    node.create_timer(0.01, callback)
    return node

sys.exit(run_node(make_node))
"""


def run(*arguments, **variables):
    local = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_LOCALHOST_ONLY": "1"}
    environment = os.environ | local | {"ENDING": "SIGINT"} | variables
    command = [sys.executable, "-c", SCRIPT, "--ros-args", *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=60)


@pytest.mark.parametrize("ending", ["SIGINT", "SIGHUP"])
def test_a_node_with_no_log_folder_runs_and_stops_between_callbacks(ending):
    done = run(ENDING=ending, HOME=os.devnull, ROS_HOME="", ROS_LOG_DIR="")
    assert (done.returncode, done.stdout) == (0, "finished\n"), done.stderr
    assert "set ROS_LOG_DIR" in done.stderr


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [("p.yaml", "[" * 99, "32 levels"), ("p.yaml", "a: 1", "p.yaml"), ("\udcfc", "", "UTF-8")],
    ids=["deep", "no sections", "latin1"],
)
def test_a_file_that_ros_cannot_take_is_refused(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    done = run("--params-file", tmp_path / name)
    assert (done.returncode, cause in done.stderr, "Traceback" in done.stderr) == (1, True, False)
