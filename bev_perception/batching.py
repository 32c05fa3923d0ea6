"""Expand and collapse: work on each frame's regions in batches that span frames and cameras.

    regions = expand(frame.crops for frame in frames)
    per_frame = regions.collapse(in_batches(classify, regions.items, size=8))

For groups of groups, expand the items again, and collapse in the opposite order.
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
    """What stands in the place of a result when the work on an item has raised an error."""

    error: Exception


@dataclass(frozen=True)
class Expanded(Generic[Item]):
    """The items of several groups in one list, with what it takes to group their results again."""

    items: list[Item]
    """The items of all groups, in order."""
    sizes: list[int]
    """The number of items in each group."""

    def collapse(self, results: Sequence[Result]) -> list[list[Result]]:
        """Sort the results, one for each item and in the same order, into the items' groups.

        An empty group gets an empty list. A wrong number of results raises ValueError.
        """
        if len(results) != len(self.items):
            raise ValueError(f"{len(results)} results were given for {len(self.items)} items")
        boundaries = accumulate(self.sizes, initial=0)
        return [list(results[start:end]) for start, end in pairwise(boundaries)]


def expand(groups: Iterable[Iterable[Item]]) -> Expanded[Item]:
    """Join the items of all groups into one list, and remember the size of each group."""
    items: list[Item] = []
    sizes = []
    for group in groups:
        start = len(items)
        items.extend(group)
        sizes.append(len(items) - start)
    return Expanded(items, sizes)


def in_batches(
    work: Callable[[list[Item]], Sequence[Result]], items: Sequence[Item], size: int
) -> list[Result]:
    """Call `work` on the items in batches, and return each item's result in order.

    `work` always gets `size` items, and must return as many results. A short batch is filled
    with repeats of its last item, whose results are discarded.
    """
    _require_batch_size(size)
    results: list[Result] = []
    for start in range(0, len(items), size):
        batch = list(items[start : start + size])
        padding = [batch[-1]] * (size - len(batch))
        batch_results = work(batch + padding)
        if len(batch_results) != size:
            raise ValueError(f"{len(batch_results)} results came back for a batch of {size}")
        results.extend(batch_results[: len(batch)])
    return results


def in_batches_or_failures(
    work: Callable[[list[Item]], Sequence[Result]], items: Sequence[Item | Failure], size: int
) -> list[Result | Failure]:
    """Work as `in_batches` does, but return a `Failure` for each item that makes `work` raise.

    A batch that raises is halved until the items at fault are found, so `work` may see an item
    more than once. An item that is already a `Failure` keeps its place, and is not worked on.
    A `GpuError` is no item's fault, and is raised.
    """
    _require_batch_size(size)
    sound_items = [item for item in items if not isinstance(item, Failure)]
    results: list[Result | Failure] = []
    for start in range(0, len(sound_items), size):
        results.extend(_isolate_failures(work, sound_items[start : start + size], size))

    remaining = iter(results)
    return [item if isinstance(item, Failure) else next(remaining) for item in items]


def _isolate_failures(
    work: Callable[[list[Item]], Sequence[Result]], batch: list[Item], size: int
) -> Sequence[Result | Failure]:
    """Work on one batch, or if that raises, on each half of it in the same way."""
    try:
        return in_batches(work, batch, size)
    except GpuError:
        raise
    except Exception as error:
        if len(batch) == 1:
            return [Failure(error)]
        half = len(batch) // 2
        first_results = _isolate_failures(work, batch[:half], size)
        second_results = _isolate_failures(work, batch[half:], size)
        return [*first_results, *second_results]


def _require_batch_size(size: int) -> None:
    if size < 1:
        raise ValueError(f"a batch cannot have {size} items")
