"""Scores bags on a Ray cluster, one to a GPU."""

import logging
import os
import socket
from collections.abc import Iterator, Sequence
from urllib.parse import urlsplit

import ray

from bev_perception.engines.engine import EngineName
from bev_perception.errors import GpuError, PerceptionError
from bev_perception.evaluation.bags import BagJob
from bev_perception.evaluation.fleet import Outcome, attempt

_RETRIES = 2


def on_ray(address: str, jobs: Sequence[BagJob]) -> Iterator[tuple[BagJob, Outcome]]:
    """Every machine must have this package, and the bags and the model at the same paths."""
    if not jobs:
        return
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        if (place := urlsplit(address if "//" in address else f"//{address}")).port:
            # Ray itself would keep trying for many minutes.
            socket.create_connection((place.hostname, place.port), timeout=10).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError) as error:
        raise PerceptionError(f"cannot use the Ray cluster at {address}: {error}") from error
    try:
        wants_gpu = jobs[0].settings.engine != EngineName.ONNXRUNTIME
        gpus = int(wants_gpu and bool(ray.cluster_resources().get("GPU")))
        # With no limit on its calls, a worker keeps its detector from bag to bag.
        task = ray.remote(num_gpus=gpus, max_retries=_RETRIES, max_calls=0)(_attempt_or_exit)
        running = {task.remote(job): job for job in jobs}
        while running:
            [finished], _ = ray.wait(list(running))
            try:
                outcome = ray.get(finished)
            except ray.exceptions.RayError as error:
                outcome = f"its Ray worker failed: {error}"
            yield running.pop(finished), outcome
    finally:
        ray.shutdown()


def _attempt_or_exit(job: BagJob) -> Outcome:
    try:
        return attempt(job)
    except GpuError:
        os._exit(1)  # Ray gives the bag to a new process, in which CUDA works again.
