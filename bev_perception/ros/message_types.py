"""rclpy's message classes, by name."""

from functools import cache
from importlib import import_module
from typing import Any


@cache
def message_class(kind: str) -> Any:
    package, _, name = kind.split("/")
    return getattr(import_module(f"{package}.msg"), name)


def new_message(kind: str) -> Any:
    return message_class(kind)()
