"""Scores bags on a Ray cluster, one to a GPU."""

import logging
import os
import socket
from collections.abc import Callable, Iterator, Sequence
from urllib.parse import urlsplit

import ray

from bev_perception.engines.engine import EngineName
from bev_perception.errors import GpuError, PerceptionError
from bev_perception.evaluation.fleet import Outcome, attempt
from bev_perception.evaluation.job import Job

_RETRIES = 2
"""The number of times that a job starts again after its worker has died."""
_CONNECT_SECONDS = 10


class RayCluster:
    """A `Runner` whose machines all have this package, and the bags and model at the same paths."""

    def __init__(self, address: str, engine: EngineName) -> None:
        """Connect to a running cluster. `address` is HOST:PORT, or auto."""
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        try:
            if address != "auto":
                _require_listener(address)
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except (OSError, ValueError) as error:
            raise PerceptionError(f"cannot use the Ray cluster at {address}: {error}") from error
        wants_gpu = engine != EngineName.ONNXRUNTIME
        gpus_per_job = 1 if wants_gpu and ray.cluster_resources().get("GPU") else 0
        # With no limit on its calls, a worker keeps its detector from bag to bag.
        as_task = ray.remote(num_gpus=gpus_per_job, max_retries=_RETRIES, max_calls=0)
        self._task = as_task(_call_or_exit)

    def runtime(self, job: Job, cameras: int) -> dict[str, str]:
        """Describe what a worker would score a job with that many cameras on."""
        try:
            return ray.get(self._task.remote(job.runtime, cameras))
        except ray.exceptions.RayError as error:
            raise PerceptionError(f"a Ray worker cannot load the model: {error}") from error

    def score(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Outcome]]:
        """Start all the jobs, and yield each with its outcome as it finishes."""
        running = {self._task.remote(attempt, job): job for job in jobs}
        while running:
            [finished], _ = ray.wait(list(running))
            try:
                outcome = ray.get(finished)
            except ray.exceptions.RayError as error:
                outcome = f"its Ray worker failed: {error}"
            yield running.pop(finished), outcome

    def close(self) -> None:
        """Disconnect from the cluster."""
        ray.shutdown()


def _require_listener(address: str) -> None:
    """Raise an error unless the address has a port on which something listens."""
    url = urlsplit(address if "//" in address else f"//{address}")
    if not url.port:
        # For "local", Ray would start a cluster, which asks cloud metadata servers where it runs.
        raise ValueError("give HOST:PORT, or auto")
    # Ray itself would keep trying for many minutes.
    socket.create_connection((url.hostname, url.port), timeout=_CONNECT_SECONDS).close()


def _call_or_exit(function: Callable[..., object], *arguments: object) -> object:
    """Call a function on a worker, and end that worker if its GPU fails."""
    try:
        return function(*arguments)
    except GpuError:
        os._exit(1)  # Ray gives the work to a new process, in which CUDA works again.
