"""The node in a process of its own, and a peer that talks to it over DDS."""

import re
import signal
import subprocess
import sys
import time
from collections import defaultdict
from itertools import islice
from pathlib import Path

import rclpy
import yaml
from rclpy.executors import SingleThreadedExecutor
from rclpy.serialization import deserialize_message

from bev_perception.bevdet.bench.agreement import recovered
from bev_perception.bevdet.detector import Detector
from bev_perception.messages.typestore import serialised
from bev_perception.results.boxes.detections import Detections
from bev_perception.results.boxes.messages import DETECTED_OBJECTS, read_detected_objects
from bev_perception.ros.message_types import message_class
from bev_perception.ros.subscription import LATCHED, RELIABLE, qos
from bev_perception.sensors.stamps import stamp_ns

SCRIPTS = Path(__file__).parents[2] / "scripts"
OUTPUTS = {
    "/bevdet4d/objects": DETECTED_OBJECTS,
    "/bevdet4d/detections": "vision_msgs/msg/Detection3DArray",
    "/bevdet4d/markers": "visualization_msgs/msg/MarkerArray",
    "/diagnostics": "diagnostic_msgs/msg/DiagnosticArray",
}


def expected_boxes(model, drive, sets=None, dead=()):
    """Of a detector on the CPU. In the sets of `dead`, the second camera gives no image."""
    detector = Detector.load(model, drive.cameras, "onnxruntime")
    frames = enumerate(islice(drive.frames(), sets))
    return [detector.detect(f.without(1) if index in dead else f, 0.05) for index, f in frames]


def assert_same_boxes(expected, objects):
    """Autoware's message has fewer classes, so those are not compared."""
    boxes = [box._replace(label="") for box in read_detected_objects(objects)]
    actual, wanted = Detections.of(0, "", [""], boxes).array, expected.array.copy()
    wanted["label"] = 0
    assert (stamp_ns(objects), expected.velocity_known) == (expected.stamp_ns, True)
    assert len(wanted) > 10
    assert recovered(wanted, actual) >= 0.9


def usual_policy(topic):
    return LATCHED if topic == "/tf_static" else RELIABLE


class LiveNode:
    def __init__(self, folder, script, arguments, parameters):
        name = Path(script).stem
        file, self._log = folder / f"{name}.yaml", folder / f"{name}.log"
        file.write_text(yaml.safe_dump({"/**": {"ros__parameters": parameters}}))
        with self._log.open("w") as log:
            command = [sys.executable, SCRIPTS / script, "--ros-args", *arguments]
            command += ["--params-file", file] if parameters else []
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        self.peer, self._executor = rclpy.create_node("test"), SingleThreadedExecutor()
        self._executor.add_node(self.peer)
        self.received, self.publishers, self._clients = defaultdict(list), {}, {}
        for topic, kind in OUTPUTS.items():
            self.listen(topic, kind)

    @property
    def last_result(self):
        return deserialize_message(self._last_result, message_class(DETECTED_OBJECTS))

    def listen(self, topic, kind=DETECTED_OBJECTS, profile=99):
        self.peer.create_subscription(
            message_class(kind), topic, self.received[topic].append, profile
        )
        return self.received[topic]

    @property
    def log(self):
        return self._log.read_text()

    @property
    def status(self):
        return self.received["/diagnostics"][-1].status[0]

    def values(self, index=0):
        """Of the node's status, or from 1 on, of a camera's."""
        return {
            each.key: each.value for each in self.received["/diagnostics"][-1].status[index].values
        }

    def counts(self):
        return {key: int(value) for key, value in self.values().items() if value.isdigit()}

    def next_report(self):
        reports = len(self.received["/diagnostics"])
        self.wait_until(lambda: len(self.received["/diagnostics"]) > reports)

    def call(self, service, kind, **request):
        if service not in self._clients:
            self._clients[service] = self.peer.create_client(kind, f"/bevdet4d/{service}")
            self.wait_until(self._clients[service].service_is_ready)
            self.next_report()  # A request is lost unless the node has found the client too.
            self.spin(1)
        future = self._clients[service].call_async(kind.Request(**request))
        self.wait_until(future.done)
        return future.result()

    def wait_until(self, condition, seconds=120, alive=True):
        deadline = time.monotonic() + seconds
        while not condition():
            assert not alive or self.process.poll() is None, self.log
            assert time.monotonic() < deadline, self.log
            self._executor.spin_once(timeout_sec=0.002)

    def connect(self, messages, policy=usual_policy):
        """Make a publisher for each topic, and wait until both sides have found each other."""
        self.advertise(messages, policy)
        self.wait_until(lambda: all(p.get_subscription_count() for p in self.publishers.values()))
        # The node's side of discovery cannot be seen from here, but two reports outlast it.
        self.next_report()
        self.next_report()

    def advertise(self, messages, policy=usual_policy):
        for topic, kind in {topic: message.__msgtype__ for topic, message in messages}.items():
            profile = qos(policy(topic))
            self.publishers[topic] = self.peer.create_publisher(message_class(kind), topic, profile)

    def play(self, messages, pause=0):
        for entry in messages:
            self.publish(*entry)
            self.spin(pause)

    def keep_only_the_last_results(self):
        """And hear only one kind, so that a long run costs this process little."""
        for subscription in list(self.peer.subscriptions):
            if subscription.topic_name != "/diagnostics":
                self.peer.destroy_subscription(subscription)
        self.results_heard, self._last_result = 0, None

        def hear(data):
            self.results_heard, self._last_result = self.results_heard + 1, data

        self.peer.create_subscription(
            message_class(DETECTED_OBJECTS), "/bevdet4d/objects", hear, 999, raw=True
        )
        self.next_report()

    def publish(self, topic, message):
        self.publishers[topic].publish(serialised(message))

    def wait_for_frames(self, count):
        outputs = [topic for topic in OUTPUTS if topic != "/diagnostics"]
        self.wait_until(lambda: all(len(self.received[topic]) >= count for topic in outputs))

    def resident_kb(self):
        return int(
            re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]
        )

    def spin(self, seconds):
        deadline = time.monotonic() + seconds
        self.wait_until(lambda: time.monotonic() >= deadline)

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
