"""Runs inference beside the executor, so that messages keep being taken."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

Job = TypeVar("Job")


class NewestWorker(Generic[Job]):
    """Works on one job at a time. A job that still waits gives way to a newer one."""

    def __init__(self, work: Callable[[Job], None], on_failure: Callable[[], None]) -> None:
        self._work, self._on_failure = work, on_failure
        self._changed = threading.Condition()
        self._waiting: Job | None = None
        self._stopping = False
        self.failure: Exception | None = None

    def start(self) -> None:
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="inference", daemon=True)
        self._thread.start()

    def submit(self, job: Job) -> bool:
        """Returns whether an older job was dropped."""
        with self._changed:
            dropped, self._waiting = self._waiting is not None, job
            self._changed.notify()
        return dropped

    def stop(self) -> bool:
        """Finish the job in hand. Returns whether a waiting one was dropped."""
        with self._changed:
            dropped, self._waiting, self._stopping = self._waiting is not None, None, True
            self._changed.notify()
        self._thread.join()
        return dropped

    def _run(self) -> None:
        while (job := self._take()) is not None:
            try:
                self._work(job)
            except Exception as error:
                self.failure = error
                self._on_failure()
                return

    def _take(self) -> Job | None:
        with self._changed:
            self._changed.wait_for(lambda: self._stopping or self._waiting is not None)
            job, self._waiting = self._waiting, None
            return job
