"""The node in a process of its own, and a peer that talks to it over DDS."""

import signal
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import rclpy
import yaml
from rclpy.executors import SingleThreadedExecutor

from bev_perception.messages.boxes import DETECTED_OBJECTS
from bev_perception.messages.typestore import serialised
from bev_perception.ros.message_types import message_class
from bev_perception.ros.rig_subscriptions import LATCHED

SCRIPTS = Path(__file__).parents[2] / "scripts"
OUTPUTS = {
    "/bevdet4d/objects": DETECTED_OBJECTS,
    "/bevdet4d/detections": "vision_msgs/msg/Detection3DArray",
    "/bevdet4d/markers": "visualization_msgs/msg/MarkerArray",
    "/diagnostics": "diagnostic_msgs/msg/DiagnosticArray",
}


class LiveNode:
    def __init__(self, folder, script, arguments, parameters):
        file, self._log = folder / f"{script}.yaml", folder / f"{script}.log"
        file.write_text(yaml.safe_dump({"/**": {"ros__parameters": parameters}}))
        with self._log.open("w") as log:
            command = [sys.executable, SCRIPTS / script, "--ros-args", *arguments]
            command += ["--params-file", file] if parameters else []
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        self.peer, self._executor = rclpy.create_node("test"), SingleThreadedExecutor()
        self._executor.add_node(self.peer)
        self.received, self._publishers = defaultdict(list), {}
        for topic, kind in OUTPUTS.items():
            self.listen(topic, kind)

    def listen(self, topic, kind=DETECTED_OBJECTS, qos=99):
        self.peer.create_subscription(message_class(kind), topic, self.received[topic].append, qos)
        return self.received[topic]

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
        self._publishers[topic].publish(serialised(message))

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
