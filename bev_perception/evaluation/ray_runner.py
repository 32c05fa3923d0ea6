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


class RayCluster:
    """A `Runner` whose machines all have this package, and the bags and model at the same paths."""

    def __init__(self, address: str, engine: EngineName) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        try:
            if address != "auto":
                _require_listener(address)
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except (OSError, ValueError) as error:
            raise PerceptionError(f"cannot use the Ray cluster at {address}: {error}") from error
        wants_gpu = engine != EngineName.ONNXRUNTIME
        gpus = int(wants_gpu and bool(ray.cluster_resources().get("GPU")))
        # With no limit on its calls, a worker keeps its detector from bag to bag.
        self._task = ray.remote(num_gpus=gpus, max_retries=_RETRIES, max_calls=0)(_call_or_exit)

    def runtime(self, job: Job, cameras: int) -> dict[str, str]:
        try:
            return ray.get(self._task.remote(job.runtime, cameras))
        except ray.exceptions.RayError as error:
            raise PerceptionError(f"a Ray worker cannot load the model: {error}") from error

    def score(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Outcome]]:
        running = {self._task.remote(attempt, job): job for job in jobs}
        while running:
            [finished], _ = ray.wait(list(running))
            try:
                outcome = ray.get(finished)
            except ray.exceptions.RayError as error:
                outcome = f"its Ray worker failed: {error}"
            yield running.pop(finished), outcome

    def close(self) -> None:
        ray.shutdown()


def _require_listener(address: str) -> None:
    place = urlsplit(address if "//" in address else f"//{address}")
    if not place.port:
        # For "local", Ray would start a cluster, which asks cloud metadata servers where it runs.
        raise ValueError("give HOST:PORT, or auto")
    # Ray itself would keep trying for many minutes.
    socket.create_connection((place.hostname, place.port), timeout=10).close()


def _call_or_exit(function: Callable[..., object], *arguments: object) -> object:
    try:
        return function(*arguments)
    except GpuError:
        os._exit(1)  # Ray gives the work to a new process, in which CUDA works again.
