"""Runs the stages of a stream side by side."""

import sys
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
_SWITCH_SECONDS = 2e-4
"""With Python's own 5 ms, the GPU would idle that long while its thread waits for the GIL."""


def ahead(items: Iterable[Item]) -> Generator[Item, None, None]:
    """The same items. A thread makes the next while the caller works on one, and no more."""
    iterator, interval = iter(items), sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        with ThreadPoolExecutor(1) as thread:
            coming = thread.submit(next, iterator, None)
            while (item := coming.result()) is not None:
                coming = thread.submit(next, iterator, None)
                yield item
    finally:
        sys.setswitchinterval(interval)
