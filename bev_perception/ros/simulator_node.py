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
"""Between drives, so that a detector does not take one for the past of the next."""


class SimulatorNode(Node):
    def __init__(self) -> None:
        super().__init__(
            "simulator", namespace="demo", automatically_declare_parameters_from_overrides=True
        )
        parameters = Parameters(self, DriveSettings)
        parameters.freeze()
        self._settings = parameters.settings
        self._sweeps = self._endless()
        self._publisher_of: dict[str, Any] = {}
        self.create_timer(1 / self._settings.rate, self._publish_sweep)

    def _endless(self) -> Iterator[list[Entry]]:
        for seed in count(self._settings.seed):
            settings = self._settings.model_copy(update={"seed": seed})
            yield from Drive(settings, start_ns=self.get_clock().now().nanoseconds)
            yield from repeat([], ceil(_PAUSE_SECONDS * settings.rate))

    def _publish_sweep(self) -> None:
        for _, topic, message in next(self._sweeps):
            if topic not in self._publisher_of:
                self._publisher_of[topic] = self._advertise(topic, message.__msgtype__)
            if publisher := self._publisher_of[topic]:
                publisher.publish(serialised(message))

    def _advertise(self, topic: str, kind: str) -> Any:
        if not find_spec(kind.split("/")[0]):  # Autoware's messages are optional.
            return None
        profile = qos(LATCHED) if topic == "/tf_static" else 10
        return self.create_publisher(message_class(kind), topic.lstrip("/"), profile)
