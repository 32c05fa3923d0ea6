"""Runs inference beside the executor, so that messages keep being taken."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

Job = TypeVar("Job")


class NewestWorker(Generic[Job]):
    """Works on one job at a time. A job that still waits gives way to a newer one."""

    def __init__(self, work: Callable[[Job], None]) -> None:
        self._work = work
        self._changed = threading.Condition()
        self._waiting: Job | None = None
        self._stopping = False
        self.failure: Exception | None = None
        self._thread = threading.Thread(target=self._run, name="inference", daemon=True)
        self._thread.start()

    def submit(self, job: Job) -> bool:
        """Returns whether an older job was dropped."""
        with self._changed:
            dropped, self._waiting = self._waiting is not None, job
            self._changed.notify()
        return dropped

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify()
        self._thread.join()

    def _run(self) -> None:
        while (job := self._take()) is not None:
            try:
                self._work(job)
            except Exception as error:
                self.failure = error
                return

    def _take(self) -> Job | None:
        with self._changed:
            self._changed.wait_for(lambda: self._stopping or self._waiting is not None)
            job, self._waiting = self._waiting, None
            return None if self._stopping else job
