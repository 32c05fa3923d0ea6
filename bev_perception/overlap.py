"""Runs the stages of a stream side by side."""

import gc
import multiprocessing
import os
import pickle
import signal
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import cycle, islice
from multiprocessing.connection import Connection
from typing import Any, TypeVar

import numpy as np

from bev_perception.errors import PerceptionError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
_MOST_THREADS = 8
_SLOTS = 4
"""Files in memory, each for one item. A pipe would make the two processes wait for each other."""
_LARGE = 1 << 14
"""Arrays of more bytes go beside the pickle, which saves copying them."""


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


def in_a_process(items: Iterable[Item]) -> Generator[Item, None, None]:
    """The same items, made by a fork of this process, for work that would hog the GIL."""
    with ExitStack() as stack:
        slots = [os.memfd_create("bev_perception") for _ in range(_SLOTS)]
        for slot in slots:
            stack.callback(os.close, slot)
        ours, theirs = map(stack.enter_context, multiprocessing.Pipe())
        fork = multiprocessing.get_context("fork")
        child = fork.Process(target=_produce, args=(items, slots, theirs, ours), daemon=True)
        child.start()
        stack.callback(child.join)
        stack.callback(child.kill)
        theirs.close()
        for slot in cycle(slots):
            try:
                item = _load(slot, ours.recv())
                ours.send_bytes(b"free")
            except (EOFError, ConnectionError) as error:
                raise PerceptionError("the process that reads the input was killed") from error
            if isinstance(item, Exception):
                raise item
            if item is None:
                return
            yield item


def _produce(
    items: Iterable[object], slots: list[int], line: Connection, other: Connection
) -> None:
    gc.freeze()  # The parent's garbage may hold GPU memory, which is not this process's to free.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    other.close()
    with suppress(EOFError, ConnectionError):
        for index, item in enumerate(_with_ending(items)):
            if index >= _SLOTS:
                line.recv_bytes()
            line.send(_store(slots[index % _SLOTS], item))
        while True:  # Until the parent has taken it all.
            line.recv_bytes()


def _with_ending(items: Iterable[object]) -> Iterator[object]:
    try:
        yield from items
        yield None
    except Exception as error:
        yield error


def _store(slot: int, item: object) -> list[int]:
    """Returns the sizes of the parts."""
    large: list[memoryview] = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes > _LARGE:
            large.append(buffer.raw())
        return buffer.raw().nbytes <= _LARGE

    parts = [memoryview(pickle.dumps(item, 5, buffer_callback=stays_inside)), *large]
    sizes = [len(part) for part in parts]
    if os.pwritev(slot, parts, 0) < sum(sizes):
        return _store(slot, PerceptionError("a set of images may hold 2 GB"))
    return sizes


def _load(slot: int, sizes: list[int]) -> Any:
    parts = [np.empty(size, np.uint8).data for size in sizes]
    os.preadv(slot, parts, 0)
    return pickle.loads(parts[0], buffers=parts[1:])
