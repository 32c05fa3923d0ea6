"""What a storage file of any format holds."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import NamedTuple

ROS1 = "ros1"
"""The serialisation of the messages in a ROS 1 bag."""


class Definition(NamedTuple):
    """A message type, as the recorder described it. The text may be empty, or in any language."""

    name: str
    language: str = ""
    text: str = ""


class Channel(NamedTuple):
    """One topic of one file."""

    id: int
    topic: str
    serialisation: str
    definition: Definition


class Message(NamedTuple):
    """A message that is still serialised."""

    time: int
    channel_id: int
    data: bytes | memoryview


class StorageFile(ABC):
    """The index of a storage file. It holds nothing open, and can be pickled."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.channels: dict[int, Channel] = {}
        self.counts: Counter[int] = Counter()
        """The number of messages, by the id of their channel."""
        self.first_ns = 0
        self.last_ns = 0
        self.is_cut_short = False
        self.is_damaged = False
        """Whether making the index met damage. Reading may meet more."""

    @abstractmethod
    def messages(
        self, channel_ids: Collection[int], on_damage: Callable[[], None]
    ) -> Iterator[Message]:
        """Yield the whole messages of these channels, in the order of their times."""
