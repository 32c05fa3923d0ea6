"""Ways to work on the items of a sequence side by side, while keeping their order."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
_MOST_THREADS = 8


def on_a_thread(items: Iterable[Item]) -> Generator[Item, None, None]:
    """Yield the same items, while a thread makes the next one and no more. None is no item."""
    iterator = iter(items)
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, iterator, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, iterator, None)
            yield item


def on_threads(work: Callable[[Item], Item], items: Iterable[Item]) -> Generator[Item, None, None]:
    """Yield what `work` makes of each item, in order, while it works on a few at once."""
    count = min(len(os.sched_getaffinity(0)), _MOST_THREADS)
    with ThreadPoolExecutor(count) as threads:
        started = (threads.submit(work, item) for item in items)
        coming = deque(islice(started, count))
        while coming:
            coming.extend(islice(started, 1))
            yield coming.popleft().result()
