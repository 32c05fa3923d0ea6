"""Recorded messages: a bag, or what was heard on live topics."""

from collections.abc import Collection, Iterator
from typing import Any, Protocol


class Source(Protocol):
    """`str` gives its name, for messages."""

    @property
    def topics(self) -> Collection[str]: ...

    def topics_of_type(self, *message_types: str) -> list[str]:
        """Those that hold at least one message."""

    def count(self, topic: str) -> int: ...

    def rate(self, topic: str) -> float:
        """Messages a second, roughly."""

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, Any]]:
        """Each topic and message, in the order of recording."""
