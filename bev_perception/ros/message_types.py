"""Finds rclpy's message classes by name, and keeps empty messages ready."""

from collections import Counter, defaultdict
from functools import cache
from importlib import import_module
from typing import Any

from bev_perception.errors import UnavailableError


@cache
def message_class(message_type: str) -> Any:
    """Return the class of a type such as "sensor_msgs/msg/Image"."""
    package, _, name = message_type.split("/")
    try:
        return getattr(import_module(f"{package}.msg"), name)
    except (ModuleNotFoundError, AttributeError) as error:
        debian_package = "ros-$ROS_DISTRO-" + package.replace("_", "-")
        raise UnavailableError(
            f"{message_type} is not installed: run apt install {debian_package}"
        ) from error


def new_message(message_type: str) -> Any:
    """Return an empty message of a type such as "sensor_msgs/msg/Image"."""
    return message_class(message_type)()


class MessagePool:
    """Empty messages that are made between frames, since making them takes longer than filling."""

    def __init__(self) -> None:
        self._spare: defaultdict[str, list[Any]] = defaultdict(list)
        self._taken: Counter[str] = Counter()

    def take(self, message_type: str) -> Any:
        """Return an empty message, which is made now only if the pool has run out."""
        self._taken[message_type] += 1
        if spare := self._spare[message_type]:
            return spare.pop()
        return new_message(message_type)

    def refill(self) -> None:
        """Stock a quarter more messages of each type than were taken since the last refill."""
        for message_type, taken in self._taken.items():
            spare = self._spare[message_type]
            wanted = taken + taken // 4
            spare += [new_message(message_type) for _ in range(wanted - len(spare))]
        self._taken.clear()
