"""Expand and collapse: work on each frame's regions in batches that span frames and cameras.

    regions = expand(frame.crops for frame in frames)
    per_frame = regions.collapse(in_batches(classify, regions.items, size=8))

Pairs nest: expand the items again, and collapse in the opposite order.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Generic, TypeVar

from bev_perception.errors import GpuError

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Failure:
    """Stands in the place of an item's result."""

    error: Exception


@dataclass(frozen=True)
class Expanded(Generic[Item]):
    items: list[Item]
    """Of all groups, in order."""
    sizes: list[int]

    def collapse(self, results: Sequence[Result]) -> list[list[Result]]:
        """One result for each item, back in their groups. An empty group gets an empty list."""
        if len(results) != len(self.items):
            raise ValueError(f"{len(results)} results were given for {len(self.items)} items")
        return [list(results[a:b]) for a, b in pairwise(accumulate(self.sizes, initial=0))]


def expand(groups: Iterable[Iterable[Item]]) -> Expanded[Item]:
    expanded: Expanded[Item] = Expanded([], [])
    for group in groups:
        before = len(expanded.items)
        expanded.items.extend(group)
        expanded.sizes.append(len(expanded.items) - before)
    return expanded


def in_batches(
    work: Callable[[list[Item]], Sequence[Result]], items: Sequence[Item], size: int
) -> list[Result]:
    """Each item's result. `work` always gets `size` items: a short batch repeats its last."""
    if size < 1:
        raise ValueError(f"a batch cannot have {size} items")
    results: list[Result] = []
    for start in range(0, len(items), size):
        batch = list(items[start : start + size])
        if len(answers := work(batch + batch[-1:] * (size - len(batch)))) != size:
            raise ValueError(f"{len(answers)} results came back for a batch of {size}")
        results.extend(answers[: len(batch)])
    return results


def in_batches_or_failures(
    work: Callable[[list[Item]], Sequence[Result]], items: Sequence[Item | Failure], size: int
) -> list[Result | Failure]:
    """As `in_batches`, but a batch that raises is halved until the items at fault are found.

    Those give a `Failure`, and so does an item that is one, without being worked on.
    """

    def attempt(batch: list[Item]) -> Sequence[Result | Failure]:
        try:
            return in_batches(work, batch, size)
        except GpuError:
            raise
        except Exception as error:
            if (half := len(batch) // 2) == 0:
                return [Failure(error)]
            return [*attempt(batch[:half]), *attempt(batch[half:])]

    if size < 1:
        raise ValueError(f"a batch cannot have {size} items")
    sound = [item for item in items if not isinstance(item, Failure)]
    results = (
        each
        for start in range(0, len(sound), size)
        for each in attempt(sound[start : start + size])
    )
    return [item if isinstance(item, Failure) else next(results) for item in items]
