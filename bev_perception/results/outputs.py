"""The forms in which results leave the package: topics, JSON Lines and pictures."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from bev_perception.arrays import Array
from bev_perception.messages.kinds import New


class Result(Protocol):
    """Whatever a model found in a frame, together with that frame."""

    @property
    def frame(self) -> Any: ...


AnyResult = TypeVar("AnyResult", bound=Result)


@dataclass(frozen=True)
class OutputTopic(Generic[AnyResult]):
    """A topic that the node publishes, and that `replay --out` records."""

    name: str
    """The topic's name, in which ~ stands for the node."""
    message_type: str
    convert: Callable[[AnyResult, New], Any]
    """The function that makes the message of a result, or None if there is nothing to send."""
    published: bool = True
    recorded: bool = True
    optional: bool = False
    """Whether the node goes on without this topic if its message package is not installed."""


class Outputs(ABC, Generic[AnyResult]):
    """The outputs of one kind of result."""

    @abstractmethod
    def topics(self, queue: int) -> Sequence[OutputTopic[AnyResult]]:
        """Return the topics for the frames of one of the assembler's queues."""

    @abstractmethod
    def json_line(self, result: AnyResult) -> str:
        """Return a result as a line of JSON. See `jsonl.format_line`."""

    def picture(self, result: AnyResult) -> Array | None:
        """Draw a result for a video in RGB, or return None if this kind has no picture."""
        return None
