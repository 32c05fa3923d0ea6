"""Prepares each frame in one bank of GPU memory while the other is in inference."""

from collections.abc import Callable, Iterable, Iterator
from itertools import cycle
from typing import TypeVar

from bev_perception.recordings.faults import refuse_misconfigured
from bev_perception.sensors.assembly.assembler import AnyFrame
from bev_perception.sensors.ledger import Ledger

Prepared = TypeVar("Prepared")
Truth = TypeVar("Truth")


def in_turns(
    source: object,
    ledger: Ledger,
    prepare: Callable[[AnyFrame, int], Prepared | None],
    pairs: Iterable[tuple[AnyFrame, Truth]],
) -> Iterator[tuple[Prepared, Truth]]:
    """Run it at most one item ahead of inference."""
    banks = cycle((1, 2))
    bank = next(banks)
    for frame, truth in pairs:
        refuse_misconfigured(source, ledger)
        if prepared := prepare(frame, bank):
            yield prepared, truth
            bank = next(banks)
