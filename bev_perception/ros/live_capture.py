"""A few seconds of the live camera and TF topics, to be read like a bag."""

import os
import time
from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from bev_perception.bags.source import CAMERA_INFO, CLOUD, IMAGES
from bev_perception.messages.kinds import TF
from bev_perception.ros.dds import profile_variables
from bev_perception.ros.message_types import message_class
from bev_perception.ros.subscription import STATE, STREAM, Subscription
from bev_perception.sensors.stamps import SECOND, stamp_ns
from bev_perception.sensors.topics import COMPRESSED, Content

_LARGE = *IMAGES, CLOUD
_DISCOVERY_SECONDS = 2.0


class LiveCapture:
    """A `Source` of the messages that came while it listened."""

    notes = ()

    def __init__(self, seconds: float, *, with_depth: bool) -> None:
        """Listen for that long. Clouds and compressed depth are heard only `with_depth`."""
        self._with_depth = with_depth
        self.topics: dict[str, str] = {}
        self._entries: list[tuple[str, Any]] = []
        self._first_pixels: dict[str, Any] = {}
        os.environ.update(profile_variables(os.environ))
        rclpy.init(args=[], signal_handler_options=rclpy.SignalHandlerOptions.NO)
        try:
            self._listen(Node("bev_perception_doctor"), seconds)
        finally:
            rclpy.try_shutdown()

    def __str__(self) -> str:
        return "The ROS graph"

    def close(self) -> None:
        """Do nothing, since it holds no file."""

    def topics_of_type(self, *message_types: str) -> list[str]:
        return [t for t, kind in self.topics.items() if kind in message_types and self.count(t)]

    def silent_topics(self) -> list[str]:
        return [topic for topic in self.topics if not self.count(topic)]

    def count(self, topic: str) -> int:
        return sum(1 for _ in self.messages([topic]))

    def rate(self, topic: str) -> float:
        stamps = [stamp_ns(message) for _, message in self.messages([topic])]
        return (len(stamps) - 1) * SECOND / max(max(stamps) - min(stamps), 1)

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, Any]]:
        return (entry for entry in self._entries if entry[0] in topics)

    def _listen(self, node: Node, seconds: float) -> None:
        time.sleep(_DISCOVERY_SECONDS)
        offered = {
            t: kinds[0] for t, kinds in node.get_topic_names_and_types() if node.count_publishers(t)
        }
        for topic, kind in sorted(offered.items()):
            if self._wants(topic, kind, offered):
                self.topics[topic], add = kind, partial(self._add, topic)
                policies, depth = (STREAM, 5) if kind in _LARGE else (STATE, 100)
                Subscription(node, message_class(kind), topic, add, policies, depth).adapt()
        executor, deadline = SingleThreadedExecutor(), time.monotonic() + seconds
        executor.add_node(node)
        while time.monotonic() < deadline:
            executor.spin_once(timeout_sec=0.1)

    def _wants(self, topic: str, kind: str, offered: Collection[str]) -> bool:
        # Listening to the compressed copy of a raw topic would make the driver compress it.
        for suffix in (COMPRESSED, Content.DEPTH.value):
            if topic.endswith(suffix) and topic.removesuffix(suffix) in offered:
                return False
        if kind == CLOUD or topic.endswith("compressedDepth"):
            return self._with_depth and kind in _LARGE
        return kind in (*IMAGES, CAMERA_INFO, TF)

    def _add(self, topic: str, message: Any) -> None:
        if self.topics[topic] in _LARGE:  # Seconds of raw images would take gigabytes.
            message.data = self._first_pixels.setdefault(topic, message.data)
        self._entries.append((topic, message))
