"""Runs the stages of a stream side by side."""

import gc
import multiprocessing
import pickle
import signal
import socket
import struct
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Any, TypeVar

import numpy as np

from bev_perception.errors import PerceptionError

Item = TypeVar("Item")
_LARGE = 1 << 18
"""Arrays of more bytes are sent beside the pickle, which saves copying them."""
_HEADER = struct.Struct("64Q")
"""The sizes of a message's parts."""


def on_a_thread(items: Iterable[Item]) -> Generator[Item, None, None]:
    """The same items. A thread makes the next while the caller works on one, and no more."""
    iterator = iter(items)
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, iterator, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, iterator, None)
            yield item


def in_a_process(items: Iterable[Item]) -> Generator[Item, None, None]:
    """The same items, made by a fork of this process, for work that would hog the GIL."""
    ours, theirs = socket.socketpair()
    child = multiprocessing.get_context("fork").Process(target=_produce, args=(items, theirs, ours))
    child.daemon = True
    with ours:
        with theirs:
            child.start()
        try:
            while (item := _receive(ours)) is not None:
                if isinstance(item, Exception):
                    raise item
                yield item
        finally:
            child.kill()
            child.join()


def _produce(items: Iterable[object], line: socket.socket, other_end: socket.socket) -> None:
    gc.freeze()  # The parent's garbage may hold GPU memory, which is not this process's to free.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    other_end.close()
    with suppress(ConnectionError):
        try:
            for item in items:
                _send(line, item)
            _send(line, None)
        except Exception as error:
            _send(line, error)


def _send(line: socket.socket, item: object) -> None:
    large: list[memoryview] = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes > _LARGE and len(large) < 63:
            large.append(buffer.raw())
            return False
        return True

    parts = [memoryview(pickle.dumps(item, 5, buffer_callback=stays_inside)), *large]
    line.sendall(_HEADER.pack(*map(len, parts), *[0] * (64 - len(parts))))
    for part in parts:
        line.sendall(part)


def _receive(line: socket.socket) -> Any:
    ends = list(accumulate(filter(None, _HEADER.unpack(_exactly(line, _HEADER.size))), initial=0))
    data = _exactly(line, ends[-1])
    first, *large = (data[start:end] for start, end in pairwise(ends))
    return pickle.loads(first, buffers=large)


def _exactly(line: socket.socket, size: int) -> memoryview:
    rest = data = np.empty(size, np.uint8).data
    while rest:
        # Waiting for all of it takes the GIL once, and not for each few kilobytes.
        if not (count := line.recv_into(rest, len(rest), socket.MSG_WAITALL)):
            raise PerceptionError("the process that reads the input was killed")
        rest = rest[count:]
    return data
