"""Times a node in another process, from a set's last publish call to the callback of its result."""

import gc
import math
import os
import struct
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from pathlib import Path

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from bev_perception.errors import PerceptionError
from bev_perception.messages.sensors import Entry
from bev_perception.messages.typestore import serialised
from bev_perception.ros.dds import profile_variables
from bev_perception.ros.message_types import message_class
from bev_perception.ros.subscription import LATCHED, RELIABLE, qos
from bev_perception.seam.family import AnyFamily
from bev_perception.sensors.stamps import SECOND

_SCRIPT = """import sys
from {0.__module__} import {0.__name__}
from bev_perception.ros.model_node import run_family
sys.exit(run_family({0.__name__}()))"""
_SETTLE_SECONDS, _MOST_LOST = 1.5, 20
"""Until its next report, a node listens with more policies than it needs."""


@contextmanager
def stopwatch(family: AnyFamily, parameters: Path) -> Iterator["Stopwatch"]:
    """On this host alone and in a namespace, so that no robot takes the made TF for its own."""
    os.environ.pop("ROS_STATIC_PEERS", None)
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    os.environ.update(profile_variables(os.environ))
    namespace, log = f"/bench{os.getpid()}", parameters.with_name("node.log")
    rules = [f"/{name}:={namespace}/{name}" for name in ("tf", "tf_static", "diagnostics")]
    command = [sys.executable, "-c", _SCRIPT.format(type(family)), "--ros-args"]
    command += ["--params-file", str(parameters)]
    command += [x for rule in (*rules, f"__ns:={namespace}", "__node:=timed") for x in ("-r", rule)]
    with ExitStack() as stack:
        output = stack.enter_context(log.open("w"))
        process = stack.enter_context(subprocess.Popen(command, stdout=output, stderr=output))
        stack.callback(process.terminate)
        context = rclpy.Context()
        rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
        stack.callback(context.try_shutdown)
        peer = Node("stopwatch", namespace=namespace, context=context)
        stack.callback(peer.destroy_node)
        gc.freeze()  # A full collection of this process would be taken for the node's delay.
        stack.callback(gc.unfreeze)
        yield Stopwatch(peer, process, log)


class Stopwatch:
    """It sends and hears serialised messages, so that its own Python adds little."""

    def __init__(self, peer: Node, process: "subprocess.Popen[bytes]", log: Path) -> None:
        self._peer, self.process, self._log = peer, process, log
        self._executor = SingleThreadedExecutor(context=peer.context)
        self._executor.add_node(peer)
        self._heard: dict[int, list[float]] = {}

    def latencies(
        self,
        sets: Iterator[list[Entry]],
        results: Sequence[tuple[str, str]],
        count: int,
        patience: float,
    ) -> list[float]:
        """In milliseconds. Each set is sent at the pace of its stamps, after the last result."""
        first, peer = next(sets), self._peer
        publishers = {
            topic: peer.create_publisher(
                message_class(message.__msgtype__),
                topic,
                qos(RELIABLE if "image" in topic or topic == "tf" else LATCHED, 10),
            )
            for _, topic, message in first
        }
        for topic, kind in results:
            peer.create_subscription(message_class(kind), f"timed/{topic}", self._hear, 9, raw=True)
        while not all(each.get_subscription_count() for each in publishers.values()):
            self._spin(0.05)
        origin = -math.inf

        def send(entries: list[Entry]) -> float | None:
            nonlocal origin
            ready, stamp = [(t, topic, serialised(m)) for t, topic, m in entries], entries[0][0]
            origin = max(origin, time.perf_counter() - stamp / SECOND)
            for due, topic, data in ready:
                time.sleep(max(origin + due / SECOND - time.perf_counter(), 0))
                sent = time.perf_counter()
                publishers[topic].publish(data)
            while len(heard := self._heard.get(stamp, [])) < len(results):
                if time.perf_counter() > sent + patience:
                    return None
                self._spin(0.05)
            return 1000 * (heard[-1] - sent)

        settled = time.perf_counter() + _SETTLE_SECONDS
        if any(map(send, chain([first], islice(sets, _MOST_LOST)))):
            while time.perf_counter() < settled:
                send(next(sets))
            timed = [send(entries) for entries in islice(sets, count)]
            if all(timed):
                return list(filter(None, timed))
        raise PerceptionError(f"the node left a set unanswered: {self._log.read_text()}")

    def _hear(self, data: bytes) -> None:
        seconds, nanoseconds = struct.unpack_from("<iI", data, 4)
        self._heard.setdefault(seconds * SECOND + nanoseconds, []).append(time.perf_counter())

    def _spin(self, seconds: float) -> None:
        if self.process.poll() is not None:
            raise PerceptionError(f"the node ended: {self._log.read_text()}")
        self._executor.spin_once(timeout_sec=seconds)
