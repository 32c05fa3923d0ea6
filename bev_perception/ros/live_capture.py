"""A few seconds of the live camera and TF topics, to be read like a bag."""

import logging
import time
from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from bev_perception.bags.source import CAMERA_INFO, CLOUD, IMAGES
from bev_perception.errors import UnavailableError
from bev_perception.messages.kinds import ODOMETRY, TF
from bev_perception.ros.message_types import message_class
from bev_perception.ros.process import start_ros
from bev_perception.ros.subscription import IMAGE_POLICIES, STATE_POLICIES, Subscription
from bev_perception.sensors.decoding.packets import as_packet
from bev_perception.sensors.stamps import SECOND, stamp_ns
from bev_perception.sensors.transports import colour_forms, without_transport

logger = logging.getLogger(__name__)

_LARGE_TYPES = *IMAGES, CLOUD
_DISCOVERY_SECONDS = 2.0
"""The time that a new node is given to find the publishers."""
_DISCOVERY_ROUNDS = 5
"""How often it is given that time while it finds no camera. A busy machine can need several."""


class LiveCapture:
    """A `Source` of the messages that came while it listened.

    Every image or cloud holds the data of the first on its topic, since seconds of raw images
    would take gigabytes. The packets of a video keep their own.
    """

    notes = ()

    def __init__(self, seconds: float, *, with_depth: bool) -> None:
        """Listen for `seconds`. Clouds and compressed depth are heard only `with_depth`."""
        self._with_depth = with_depth
        self.topics: dict[str, str] = {}
        """The message type of each topic that it listened to."""
        self._entries: list[tuple[int, str, Any]] = []
        self._first_data: dict[str, Any] = {}
        start_ros([])
        try:
            node = Node("bev_perception_doctor")
            self._subscribe(node, _discover(node))
            _spin(node, seconds)
        finally:
            rclpy.try_shutdown()

    def __str__(self) -> str:
        return "The ROS graph"

    def close(self) -> None:
        """Do nothing, since it holds no file."""

    def topics_of_type(self, *message_types: str) -> list[str]:
        """Return the topics of these types on which at least one message came."""
        return [
            topic
            for topic, message_type in self.topics.items()
            if message_type in message_types and self.count(topic)
        ]

    def silent_topics(self) -> list[str]:
        """Return the topics that had a publisher, but on which nothing came."""
        return [topic for topic in self.topics if not self.count(topic)]

    def count(self, topic: str) -> int:
        """Return the number of messages that came on a topic."""
        return sum(1 for _ in self.messages([topic]))

    def rate(self, topic: str) -> float:
        """Return how many messages a second a topic has, by their stamps."""
        stamps = [stamp_ns(message) for _, message in self.messages([topic])]
        span_ns = max(stamps) - min(stamps)
        return (len(stamps) - 1) * SECOND / max(span_ns, 1)

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, Any]]:
        """Yield each message on these topics with its topic, in the order of arrival."""
        return ((topic, message) for _, topic, message in self.timed_messages(topics))

    def timed_messages(self, topics: Collection[str]) -> Iterator[tuple[int, str, Any]]:
        """Yield the same messages, each after the time of its arrival and its topic."""
        return ((ns, topic, message) for ns, topic, message in self._entries if topic in topics)

    def _subscribe(self, node: Node, published: dict[str, str]) -> None:
        for topic, message_type in sorted(published.items()):
            if not self._wants(topic, message_type, published):
                continue
            try:
                published_class = message_class(message_type)
            except UnavailableError as error:
                logger.warning("Leaving out %s, since %s", topic, error)
                continue
            self.topics[topic] = message_type
            is_large = message_type in _LARGE_TYPES
            subscription = Subscription(
                node,
                published_class,
                topic,
                partial(self._add, topic),
                policies=IMAGE_POLICIES if is_large else STATE_POLICIES,
                depth=5 if is_large else 100,
            )
            subscription.adapt()

    def _wants(self, topic: str, message_type: str, published: Collection[str]) -> bool:
        # Listening to the compressed copy of a raw topic would make the driver compress it.
        raw_topic = without_transport(topic)
        forms = colour_forms(raw_topic)
        if topic.endswith("compressedDepth"):
            forms = [raw_topic]
        if next((form for form in forms if form in published), topic) != topic:
            return False
        if message_type == CLOUD or topic.endswith("compressedDepth"):
            return self._with_depth and message_type in _LARGE_TYPES
        return message_type in (*IMAGES, CAMERA_INFO, TF, ODOMETRY)

    def _add(self, topic: str, message: Any) -> None:
        if packet := as_packet(message):
            message = packet
        elif self.topics[topic] in _LARGE_TYPES:
            message.data = self._first_data.setdefault(topic, message.data)
        self._entries.append((time.time_ns(), topic, message))


def _discover(node: Node) -> dict[str, str]:
    """Return the message type of each topic that has a publisher."""
    for _ in range(_DISCOVERY_ROUNDS):
        time.sleep(_DISCOVERY_SECONDS)
        published = {
            topic: message_types[0]
            for topic, message_types in node.get_topic_names_and_types()
            if node.count_publishers(topic)
        }
        if any(message_type in _LARGE_TYPES for message_type in published.values()):
            break
    return published


def _spin(node: Node, seconds: float) -> None:
    executor = SingleThreadedExecutor()
    deadline = time.monotonic() + seconds
    executor.add_node(node)
    while time.monotonic() < deadline:
        executor.spin_once(timeout_sec=0.1)
