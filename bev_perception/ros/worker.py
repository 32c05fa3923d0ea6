"""Runs inference beside the executor, so that messages keep being taken."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Generic, TypeVar

Item = TypeVar("Item")
_RIGHT_OF_WAY_SECONDS = 0.008
"""The longest that `submit` waits for its item. Threads that take turns at the GIL are slow."""


class NewestWorker(Generic[Item]):
    """A thread that works on the newest item of each queue.

    It takes all waiting items together. One that waits gives way to a newer one of its queue.
    """

    def __init__(
        self, work: Callable[[dict[int, Item]], None], on_failure: Callable[[], None]
    ) -> None:
        """`work` gets the items by queue. If it raises, the thread calls `on_failure` and ends."""
        self._work = work
        self._on_failure = on_failure
        self.failure: Exception | None = None
        """The error that ended the thread, if one did."""
        self._changed = threading.Condition()
        """The lock and signal for the attributes below."""
        self._waiting: dict[int, Item] = {}
        self._queues_seen: set[int] = set()
        self._spare_task: Callable[[], None] | None = None
        self._working = False
        self._stopping = False

    def start(self) -> None:
        """Start the thread. It may be started again after `stop`."""
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="inference", daemon=True)
        self._thread.start()

    def submit(self, item: Item, queue: int = 0) -> bool:
        """Hand an item to the thread, and return whether it replaced an older one."""
        with self._changed:
            replaced_an_older = queue in self._waiting
            self._waiting[queue] = item
            self._spare_task = None
            self._queues_seen.add(queue)
            self._changed.notify_all()
            # With several queues, the caller must go on, so that their items can join this one.
            if not self._working and len(self._queues_seen) == 1:
                self._changed.wait_for(self._is_idle, _RIGHT_OF_WAY_SECONDS)
        return replaced_an_older

    def in_spare_time(self, task: Callable[[], None]) -> None:
        """Run a task once no item waits. A later item or task takes its place."""
        with self._changed:
            self._spare_task = task
            self._changed.notify_all()

    def stop(self) -> int:
        """Finish the items in hand, and return how many waiting ones were dropped."""
        with self._changed:
            dropped = len(self._waiting)
            self._waiting = {}
            self._spare_task = None
            self._stopping = True
            self._changed.notify_all()
        self._thread.join()
        return dropped

    def _is_idle(self) -> bool:
        return not self._waiting and not self._working

    def _run(self) -> None:
        while task := self._wait_for_task():
            try:
                task()
            except Exception as error:
                self.failure = error
                self._on_failure()
                return

    def _wait_for_task(self) -> Callable[[], None] | None:
        """Return the work on the waiting items, or else the spare task, or None to stop."""
        with self._changed:
            self._working = False
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._stopping or self._waiting or self._spare_task)
            if self._waiting:
                items = self._waiting
                self._waiting = {}
                self._working = True
                return partial(self._work, items)
            task = self._spare_task
            self._spare_task = None
            return task
