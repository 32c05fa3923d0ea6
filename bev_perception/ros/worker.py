"""Runs inference beside the executor, so that messages keep being taken."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Generic, TypeVar

Job = TypeVar("Job")
_RIGHT_OF_WAY = 0.008
"""Seconds that `submit` waits for its job. Threads that take turns at the GIL both run slowly."""


class NewestWorker(Generic[Job]):
    """Works on all waiting jobs together. One that waits gives way to a newer one of its queue."""

    def __init__(
        self, work: Callable[[dict[int, Job]], None], on_failure: Callable[[], None]
    ) -> None:
        self._work, self._on_failure = work, on_failure
        self._changed = threading.Condition()
        self._waiting: dict[int, Job] = {}
        self._queues: set[int] = set()
        self._spare: Callable[[], None] | None = None
        self._stopping = self._working = False
        self.failure: Exception | None = None

    def start(self) -> None:
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="inference", daemon=True)
        self._thread.start()

    def submit(self, job: Job, queue: int = 0) -> bool:
        """Returns whether an older job was dropped."""
        with self._changed:
            dropped, self._waiting[queue] = queue in self._waiting, job
            self._spare = None
            self._changed.notify_all()
            self._queues.add(queue)
            if not self._working and len(self._queues) == 1:  # Other queues' jobs should join it.
                self._changed.wait_for(lambda: not (self._waiting or self._working), _RIGHT_OF_WAY)
        return dropped

    def in_spare_time(self, task: Callable[[], None]) -> None:
        """Once no job waits. A later job or task takes its place."""
        with self._changed:
            self._spare = task
            self._changed.notify_all()

    def stop(self) -> int:
        """Finish the jobs in hand. Returns how many waiting ones were dropped."""
        with self._changed:
            dropped, self._waiting = len(self._waiting), {}
            self._spare, self._stopping = None, True
            self._changed.notify_all()
        self._thread.join()
        return dropped

    def _run(self) -> None:
        while task := self._take():
            try:
                task()
            except Exception as error:
                self.failure = error
                self._on_failure()
                return

    def _take(self) -> Callable[[], None] | None:
        with self._changed:
            self._working = False
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._stopping or self._waiting or self._spare)
            if self._waiting:
                jobs, self._waiting, self._working = self._waiting, {}, True
                return partial(self._work, jobs)
            task, self._spare = self._spare, None
            return task
