"""How `quantize` tells whether two models of a family give the same results."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Comparison:
    """What to compare in a family's results. Each item has a `score`."""

    noun: str
    """The items' name in messages, such as "boxes"."""
    items: Callable[[Any], list[Any] | None]
    """The function that returns the items of a result, or None if its frame should not count."""
    alike: Callable[[Any, Any], bool]
    """The function that tells whether two items are the same object in about the same place."""
    settings_changes: Mapping[str, object] = field(default_factory=dict)
    """Parameters that turn off whatever follows the networks."""
    warm_up_frames: int = 0
    """The number of frames that a model must have seen before its results are compared."""
