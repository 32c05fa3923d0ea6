"""Runs the stages of a stream side by side."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
_MOST_THREADS = 8


def on_a_thread(items: Iterable[Item]) -> Generator[Item, None, None]:
    """The same items. A thread makes the next while the caller works on one, and no more."""
    iterator = iter(items)
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, iterator, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, iterator, None)
            yield item


def interleaved(
    launch: Callable[[Item], Callable[[], Outcome]], items: Iterable[Item]
) -> Iterator[Outcome]:
    """Each item's outcome, for work that runs by itself between its launch and its collection.

    While one runs, the next item is made, and then the caller has the last one's outcome.
    """
    collect, collected = None, list[Outcome]()
    for item in items:
        yield from collected
        collected = [collect()] if collect else []
        collect = launch(item)
    yield from collected
    if collect:
        yield collect()


def on_threads(work: Callable[[Item], Item], items: Iterable[Item]) -> Generator[Item, None, None]:
    """Each item's result, in order. A few are worked on at once."""
    count = min(len(os.sched_getaffinity(0)), _MOST_THREADS)
    with ThreadPoolExecutor(count) as threads:
        started = (threads.submit(work, item) for item in items)
        coming = deque(islice(started, count))
        while coming:
            coming.extend(islice(started, 1))
            yield coming.popleft().result()
