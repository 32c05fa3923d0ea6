"""Publishes simulated drives, one seed after another, all within the node's namespace."""

from collections.abc import Iterator
from importlib.util import find_spec
from itertools import count, repeat
from math import ceil
from typing import Any

from rclpy.node import Node

from bev_perception.messages.sensors import Entry
from bev_perception.messages.typestore import serialised
from bev_perception.ros.message_types import message_class
from bev_perception.ros.parameters import Parameters
from bev_perception.ros.subscription import LATCHED, qos
from bev_perception.simulation.driving.drive import Drive
from bev_perception.simulation.driving.settings import DriveSettings

_PAUSE_SECONDS = 1.5
"""The pause between drives, so that a detector takes none for the past of the next."""


class SimulatorNode(Node):
    """The node that publishes one sweep of the simulated cameras on each tick of its timer."""

    def __init__(self) -> None:
        super().__init__(
            "simulator", namespace="demo", automatically_declare_parameters_from_overrides=True
        )
        parameters = Parameters(self, DriveSettings)
        parameters.freeze()
        self._settings = parameters.settings
        self._sweeps = self._endless_sweeps()
        self._publisher_of: dict[str, Any] = {}
        """The publisher of each topic, or None if its message package is not installed."""
        self.create_timer(1 / self._settings.rate, self._publish_sweep)

    def _endless_sweeps(self) -> Iterator[list[Entry]]:
        """Yield the messages of each sweep of each drive, and empty sweeps between drives."""
        for seed in count(self._settings.seed):
            settings = self._settings.model_copy(update={"seed": seed})
            yield from Drive(settings, start_ns=self.get_clock().now().nanoseconds)
            empty_sweeps = ceil(_PAUSE_SECONDS * settings.rate)
            yield from repeat([], empty_sweeps)

    def _publish_sweep(self) -> None:
        for _, topic, message in next(self._sweeps):
            if topic not in self._publisher_of:
                self._publisher_of[topic] = self._advertise(topic, message.__msgtype__)
            if publisher := self._publisher_of[topic]:
                publisher.publish(serialised(message))

    def _advertise(self, topic: str, message_type: str) -> Any:
        package = message_type.partition("/")[0]
        if not find_spec(package):  # Autoware's messages are optional.
            return None
        profile = qos(LATCHED) if topic == "/tf_static" else 10
        relative_topic = topic.lstrip("/")
        return self.create_publisher(message_class(message_type), relative_topic, profile)
