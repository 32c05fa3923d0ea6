"""The node in a process of its own, and a peer that talks to it over DDS."""

import signal
import subprocess
import sys
import time
from collections import defaultdict
from importlib import import_module
from pathlib import Path

import rclpy
import yaml
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile

from test.drives import TYPES

SCRIPT = Path(__file__).parents[2] / "scripts/bevdet4d"
OUTPUTS = {
    "/bevdet4d/objects": "autoware_perception_msgs/msg/DetectedObjects",
    "/bevdet4d/detections": "vision_msgs/msg/Detection3DArray",
    "/bevdet4d/markers": "visualization_msgs/msg/MarkerArray",
    "/diagnostics": "diagnostic_msgs/msg/DiagnosticArray",
}
LATCHED = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def message_class(name):
    package, _, kind = name.split("/")
    return getattr(import_module(f"{package}.msg"), kind)


class LiveNode:
    def __init__(self, folder, parameters):
        file, self._log = folder / "parameters.yaml", folder / "node.log"
        file.write_text(yaml.safe_dump({"/**": {"ros__parameters": parameters}}))
        with self._log.open("w") as log:
            command = [sys.executable, SCRIPT, "--ros-args", "--params-file", file]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        self.peer, self._executor = rclpy.create_node("test"), SingleThreadedExecutor()
        self._executor.add_node(self.peer)
        self.received, self._publishers = defaultdict(list), {}
        for topic, kind in OUTPUTS.items():
            self.peer.create_subscription(
                message_class(kind), topic, self.received[topic].append, 99
            )

    @property
    def log(self):
        return self._log.read_text()

    @property
    def status(self):
        return self.received["/diagnostics"][-1].status[0]

    def counts(self):
        return {value.key: float(value.value) for value in self.status.values}

    def wait_until(self, condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not condition():
            assert self.process.poll() is None, self.log
            assert time.monotonic() < deadline, self.log
            self._executor.spin_once(timeout_sec=0.01)

    def connect(self, messages):
        """Make a publisher for each topic, and wait until both sides have found each other."""
        for topic, kind in {topic: message.__msgtype__ for topic, message in messages}.items():
            qos = LATCHED if topic == "/tf_static" else 10
            self._publishers[topic] = self.peer.create_publisher(message_class(kind), topic, qos)
        self.wait_until(lambda: all(p.get_subscription_count() for p in self._publishers.values()))
        # The node's side of discovery cannot be seen from here, but two reports outlast it.
        reports = len(self.received["/diagnostics"])
        self.wait_until(lambda: len(self.received["/diagnostics"]) >= reports + 2)

    def publish(self, topic, message):
        self._publishers[topic].publish(bytes(TYPES.serialize_cdr(message, message.__msgtype__)))

    def wait_for_frames(self, count):
        outputs = [topic for topic in OUTPUTS if topic != "/diagnostics"]
        self.wait_until(lambda: all(len(self.received[topic]) >= count for topic in outputs))

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(30)

    def close(self):
        try:
            self.interrupt()
        finally:
            self.process.kill()
            self._executor.shutdown()
            self.peer.destroy_node()
