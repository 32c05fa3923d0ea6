"""Makes the items of a stream in another process, for work that would hog the GIL.

The process is a new interpreter, since a fork of one with threads may deadlock. Starting it takes
about a second, so one that has finished its stream is kept for the next.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle
from multiprocessing.connection import Connection, Pipe
from typing import Any, TypeVar

import numpy as np

from bev_perception.compute.heap import keep_freed_memory
from bev_perception.errors import PerceptionError

Item = TypeVar("Item")
_SLOTS = 4
"""Each slot is an unnamed file for one item. A pipe would make each process wait for the other."""
_LARGE = 1 << 14
"""Arrays of more bytes go beside the pickle, which saves copying them."""
_SCRIPT = """import sys
sys.path[:] = sys.argv[1:]
from bev_perception.replay.producer import serve
serve({line}, {slots})"""
_idle: list["_Producer"] = []


@contextmanager
def in_a_process(make_items: Callable[[], Iterable[Item]]) -> Iterator[Iterator[Item]]:
    """Call a picklable function in another process at once, and yield an iterator of its items."""
    producer = _idle.pop() if _idle else _Producer()
    if not producer.is_alive():
        producer = _Producer()
    try:
        producer.begin(make_items)
        yield producer.items()
    finally:
        if producer.finished:
            _idle.append(producer)
        else:
            producer.close()


class _Producer:
    """This is the consumer's handle on the other process."""

    def __init__(self) -> None:
        self.finished = False
        resources = ExitStack()
        self.close = weakref.finalize(self, resources.close)
        files = [resources.enter_context(tempfile.TemporaryFile()) for _ in range(_SLOTS)]  # noqa: SIM115
        self._slots = [file.fileno() for file in files]
        ours, theirs = Pipe()
        self._line = resources.enter_context(ours)
        with theirs:
            script = _SCRIPT.format(line=theirs.fileno(), slots=self._slots)
            self._process = subprocess.Popen(
                [sys.executable, "-c", script, *sys.path],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno(), *self._slots],
                start_new_session=True,  # Ctrl-C is for the consumer, which then ends it.
            )
        resources.callback(self._process.wait)
        resources.callback(self._process.kill)

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def begin(self, make_items: Callable[[], Iterable[object]]) -> None:
        self.finished = False
        self._line.send(_store(self._slots[0], make_items))

    def items(self) -> Iterator[Any]:
        for slot in cycle(self._slots):
            try:
                message = self._line.recv()
                if isinstance(message, Exception):
                    break
                if message is None:
                    self.finished = True
                    self._line.send("ended")
                    return
                item = _load(slot, message)
                self._line.send("free")
            except (EOFError, ConnectionError) as error:
                raise PerceptionError("the process that reads the input was killed") from error
            yield item
        raise message


def serve(line_descriptor: int, slots: list[int]) -> None:
    """Make one stream after another, until the consumer has gone. This is the other process."""
    keep_freed_memory()
    line = Connection(line_descriptor)
    with suppress(EOFError, ConnectionError):
        while True:
            line.send(_produce(line, slots))
            while line.recv() != "ended":
                pass


def _produce(line: Connection, slots: list[int]) -> Exception | None:
    """Send the items of the next stream, and return the error that ended it, if any."""
    sizes = line.recv()
    try:
        make_items = _load(slots[0], sizes)
        for index, item in enumerate(make_items()):
            if index >= _SLOTS:
                line.recv()  # The consumer has freed this slot.
            line.send(_store(slots[index % _SLOTS], item))
    except Exception as error:
        return error
    return None


def _store(slot: int, item: object) -> list[int]:
    """Write an item into a slot, and return the sizes of its parts."""
    large: list[memoryview] = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes > _LARGE:
            large.append(buffer.raw())
        return buffer.raw().nbytes <= _LARGE

    parts = [memoryview(pickle.dumps(item, 5, buffer_callback=stays_inside)), *large]
    sizes = [len(part) for part in parts]
    with suppress(OSError):
        if os.pwritev(slot, parts, 0) == sum(sizes):
            return sizes
    raise PerceptionError(
        f"a set of images cannot be written to {tempfile.gettempdir()}: TMPDIR needs room for "
        f"{_SLOTS} sets, and a set may hold 2 GB"
    )


def _load(slot: int, sizes: list[int]) -> Any:
    parts = [np.empty(size, np.uint8).data for size in sizes]
    os.preadv(slot, parts, 0)
    return pickle.loads(parts[0], buffers=parts[1:])
