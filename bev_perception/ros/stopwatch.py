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
from typing import Any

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

_NODE_SCRIPT = """import sys
from {module} import {family}
from bev_perception.ros.model_node import run_family
sys.exit(run_family({family}()))"""
_NODE_NAME = "timed"
_SETTLE_SECONDS = 1.5
"""The time before timing starts. Until its next report, a node listens with needless policies."""
_MOST_LOST_SETS = 20
"""The number of sets that may go unanswered before the node's first result."""
_SPIN_SECONDS = 0.05
_CDR_HEADER_BYTES = 4


@contextmanager
def stopwatch(family: AnyFamily, parameters: Path) -> Iterator["Stopwatch"]:
    """Start a family's node with a parameter file, and yield a stopwatch for it.

    Both stay on this host and in a namespace, so that no robot takes the made TF for its own.
    """
    _restrict_ros_to_this_host()
    namespace = f"/bench{os.getpid()}"
    log = parameters.with_name("node.log")
    command = _node_command(family, parameters, namespace)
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


def _restrict_ros_to_this_host() -> None:
    os.environ.pop("ROS_STATIC_PEERS", None)
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    os.environ.update(profile_variables(os.environ))


def _node_command(family: AnyFamily, parameters: Path, namespace: str) -> list[str]:
    """Return the command that runs the node in a namespace, with its TF and diagnostics."""
    family_class = type(family)
    script = _NODE_SCRIPT.format(module=family_class.__module__, family=family_class.__name__)
    command = [sys.executable, "-c", script, "--ros-args", "--params-file", str(parameters)]
    for topic in ("tf", "tf_static", "diagnostics"):
        command += ["-r", f"/{topic}:={namespace}/{topic}"]
    command += ["-r", f"__ns:={namespace}", "-r", f"__node:={_NODE_NAME}"]
    return command


class Stopwatch:
    """Sends sets to a node, and times its results.

    It sends and hears serialised messages, so that its own Python adds little.
    """

    def __init__(self, peer: Node, process: "subprocess.Popen[bytes]", log: Path) -> None:
        """`peer` is a node of this process. `process` runs the timed node, and writes `log`."""
        self._peer = peer
        self.process = process
        self._log = log
        self._executor = SingleThreadedExecutor(context=peer.context)
        self._executor.add_node(peer)
        self._publishers: dict[str, Any] = {}
        self._results_per_set = 0
        self._result_times: dict[int, list[float]] = {}
        """The times at which the results with each stamp were heard."""
        self._time_of_stamp_zero = -math.inf
        """The offset from stamps to `perf_counter`, which grows whenever a set is sent late."""

    def latencies(
        self,
        sets: Iterator[list[Entry]],
        results: Sequence[tuple[str, str]],
        count: int,
        patience: float,
    ) -> list[float]:
        """Return the latencies of `count` sets in milliseconds, after some that warm the node up.

        Each set is sent at the pace of its stamps, after the results of the one before. `results`
        names each result's topic and type, and `patience` is the seconds to wait for them.
        """
        first_set = next(sets)
        self._connect(first_set, results)

        settled_at = time.perf_counter() + _SETTLE_SECONDS
        opening_sets = chain([first_set], islice(sets, _MOST_LOST_SETS))
        if not any(self._time_set(entries, patience) for entries in opening_sets):
            raise self._unanswered_error()
        while time.perf_counter() < settled_at:
            self._time_set(next(sets), patience)

        latencies = [self._time_set(entries, patience) for entries in islice(sets, count)]
        answered = [latency for latency in latencies if latency]
        if len(answered) < len(latencies):
            raise self._unanswered_error()
        return answered

    def _connect(self, first_set: list[Entry], results: Sequence[tuple[str, str]]) -> None:
        """Advertise the set's topics, subscribe to the results, and wait until the node listens."""
        for _, topic, message in first_set:
            policy = RELIABLE if "image" in topic or topic == "tf" else LATCHED
            self._publishers[topic] = self._peer.create_publisher(
                message_class(message.__msgtype__), topic, qos(policy, depth=10)
            )
        for topic, message_type in results:
            self._peer.create_subscription(
                message_class(message_type), f"{_NODE_NAME}/{topic}", self._hear, 9, raw=True
            )
        self._results_per_set = len(results)
        while not all(
            publisher.get_subscription_count() for publisher in self._publishers.values()
        ):
            self._spin()

    def _time_set(self, entries: list[Entry], patience: float) -> float | None:
        """Send a set, and return the milliseconds to its last result, or None if that is lost."""
        set_stamp, _, _ = entries[0]
        payloads = [(stamp, topic, serialised(message)) for stamp, topic, message in entries]
        self._time_of_stamp_zero = max(
            self._time_of_stamp_zero, time.perf_counter() - set_stamp / SECOND
        )
        for stamp, topic, payload in payloads:
            due_at = self._time_of_stamp_zero + stamp / SECOND
            time.sleep(max(due_at - time.perf_counter(), 0))
            sent_at = time.perf_counter()
            self._publishers[topic].publish(payload)

        result_times = self._result_times.setdefault(set_stamp, [])
        while len(result_times) < self._results_per_set:
            if time.perf_counter() > sent_at + patience:
                return None
            self._spin()
        return 1000 * (result_times[-1] - sent_at)

    def _hear(self, payload: bytes) -> None:
        # Every result begins with its header's stamp.
        seconds, nanoseconds = struct.unpack_from("<iI", payload, _CDR_HEADER_BYTES)
        stamp = seconds * SECOND + nanoseconds
        self._result_times.setdefault(stamp, []).append(time.perf_counter())

    def _spin(self) -> None:
        if self.process.poll() is not None:
            raise PerceptionError(f"the node ended: {self._log.read_text()}")
        self._executor.spin_once(timeout_sec=_SPIN_SECONDS)

    def _unanswered_error(self) -> PerceptionError:
        return PerceptionError(f"the node left a set unanswered: {self._log.read_text()}")
