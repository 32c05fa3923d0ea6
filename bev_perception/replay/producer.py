"""Makes a sequence of items in another process, for work that would hog the GIL.

The process is a new interpreter, since a fork of one with threads may deadlock. Starting it takes
about a second, so one that has finished its sequence is kept for the next.

Items take turns in a few files, the slots, and a connection carries only short messages. For each
item the producer sends the sizes of its parts, and the consumer answers when the slot is free. The
producer ends a sequence with None or with an error, and the consumer acknowledges a None.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import threading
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
"""The number of unnamed files, each for one item. A pipe would make each process wait."""
_LARGE_BYTES = 1 << 14
"""The size above which an array goes beside the pickle, which saves copying it."""
_SCRIPT = """import sys
sys.path[:] = sys.argv[1:]
from bev_perception.replay.producer import serve
serve({connection}, {slots})"""
_SLOT_FREED = "free"
_END_SEEN = "ended"
_idle_producers: list["_Producer"] = []


@contextmanager
def produce_in_a_process(make_items: Callable[[], Iterable[Item]]) -> Iterator[Iterator[Item]]:
    """Call a picklable function in another process at once, and yield an iterator of its items."""
    producer = _idle_producers.pop() if _idle_producers else _Producer()
    if not producer.is_alive():
        producer = _Producer()
    try:
        producer.begin(make_items)
        yield producer.items()
    finally:
        if producer.finished:
            _idle_producers.append(producer)
        else:
            producer.close()


class _Producer:
    """The consumer's handle on the other process."""

    def __init__(self) -> None:
        self.finished = False
        """Whether the last sequence was read to its end, so that another may begin."""
        resources = ExitStack()
        self.close = weakref.finalize(self, resources.close)
        """The function that ends the process. It also runs on collection, and at exit."""
        self._slots = []
        for _ in range(_SLOTS):
            file = resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            self._slots.append(file.fileno())

        our_end, their_end = Pipe()
        self._connection = resources.enter_context(our_end)
        with their_end:
            script = _SCRIPT.format(connection=their_end.fileno(), slots=self._slots)
            self._process = subprocess.Popen(
                [sys.executable, "-c", script, *sys.path],
                stdin=subprocess.PIPE,  # It closes when this process ends, even by a kill.
                stdout=subprocess.DEVNULL,
                pass_fds=[their_end.fileno(), *self._slots],
                start_new_session=True,  # Ctrl-C is for the consumer, which then ends it.
            )
        # Callbacks run in reverse, so the process is killed and then waited for.
        resources.enter_context(self._process)
        resources.callback(self._process.kill)

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def begin(self, make_items: Callable[[], Iterable[object]]) -> None:
        """Have the process call a function, and start on its items."""
        self.finished = False
        sizes = _store(self._slots[0], make_items)
        self._connection.send(sizes)

    def items(self) -> Iterator[Any]:
        """Yield the items as they come, and then raise the error that ended them, if one did."""
        for slot in cycle(self._slots):
            try:
                message = self._connection.recv()
                if isinstance(message, Exception):
                    break  # It is raised below, where it cannot be taken for a broken connection.
                if message is None:
                    self.finished = True
                    self._connection.send(_END_SEEN)
                    return
                item = _load(slot, sizes=message)
                self._connection.send(_SLOT_FREED)
            except (EOFError, ConnectionError) as error:
                raise PerceptionError("the process that reads the input was killed") from error
            yield item
        raise message


def serve(connection_descriptor: int, slots: list[int]) -> None:
    """Make one sequence after another, until the consumer has gone. The other process runs this."""
    keep_freed_memory()
    threading.Thread(target=_end_with_consumer, daemon=True).start()
    connection = Connection(connection_descriptor)
    with suppress(EOFError, ConnectionError):
        while True:
            error = _produce(connection, slots)
            connection.send(error)
            while connection.recv() != _END_SEEN:
                pass  # The consumer is freeing the slots of the last items.


def _end_with_consumer() -> None:
    """End this process when the consumer has gone, even if the next item is far off."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _produce(connection: Connection, slots: list[int]) -> Exception | None:
    """Send the items of the next sequence, and return the error that ended it, if any."""
    function_sizes = connection.recv()
    try:
        make_items = _load(slots[0], function_sizes)
        for index, item in enumerate(make_items()):
            if index >= _SLOTS:
                connection.recv()  # Wait until the consumer has freed the slot.
            sizes = _store(slots[index % _SLOTS], item)
            connection.send(sizes)
    except Exception as error:
        return error
    return None


def _store(slot: int, item: object) -> list[int]:
    """Write an item into a slot, and return the sizes of its pickle and of its large arrays."""
    large_buffers: list[memoryview] = []

    def stays_in_pickle(buffer: pickle.PickleBuffer) -> bool:
        data = buffer.raw()
        if data.nbytes <= _LARGE_BYTES:
            return True
        large_buffers.append(data)
        return False

    pickled = pickle.dumps(item, protocol=5, buffer_callback=stays_in_pickle)
    parts = [memoryview(pickled), *large_buffers]
    sizes = [len(part) for part in parts]
    with suppress(OSError):
        written = os.pwritev(slot, parts, 0)
        if written == sum(sizes):
            return sizes
    raise PerceptionError(
        f"a set of images cannot be written to {tempfile.gettempdir()}: TMPDIR needs room for "
        f"{_SLOTS} sets, and a set may hold 2 GB"
    )


def _load(slot: int, sizes: list[int]) -> Any:
    """Read the item that `_store` wrote into a slot."""
    parts = [np.empty(size, np.uint8).data for size in sizes]
    os.preadv(slot, parts, 0)
    pickled, *large_buffers = parts
    return pickle.loads(pickled, buffers=large_buffers)
