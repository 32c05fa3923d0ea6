"""rclpy's message classes, by name."""

from collections import Counter, defaultdict
from functools import cache
from importlib import import_module
from typing import Any


@cache
def message_class(kind: str) -> Any:
    package, _, name = kind.split("/")
    return getattr(import_module(f"{package}.msg"), name)


def new_message(kind: str) -> Any:
    return message_class(kind)()


class MessagePool:
    """Empty messages that are made between frames, since making them takes longer than filling."""

    def __init__(self) -> None:
        self._spare: defaultdict[str, list[Any]] = defaultdict(list)
        self._taken: Counter[str] = Counter()

    def take(self, kind: str) -> Any:
        self._taken[kind] += 1
        return spare.pop() if (spare := self._spare[kind]) else new_message(kind)

    def refill(self) -> None:
        """For somewhat more than was taken since the last time."""
        for kind, count in self._taken.items():
            spare = self._spare[kind]
            spare += [new_message(kind) for _ in range(count + count // 4 - len(spare))]
        self._taken.clear()
