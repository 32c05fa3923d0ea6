"""Times calls, and makes the figures of a benchmark's cases."""

import re
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch

from bev_perception.engines.engine import Engine
from bev_perception.seam.requests import Case

Input = TypeVar("Input")
Output = TypeVar("Output")


def timed(
    call: Callable[[Input], Output], inputs: Iterable[Input], warm_ups: int, seconds: float
) -> tuple[list[Output], list[float]]:
    """Call a function on one input after another: `warm_ups` times, and then for `seconds`.

    Return the results of the warm-ups, and the milliseconds of each later call. There are at least
    as many later calls as warm-ups.
    """
    remaining = iter(inputs)
    results = [call(argument) for argument in islice(remaining, warm_ups)]
    times_ms: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times_ms) < warm_ups or time.perf_counter() < deadline:
        argument = next(remaining)
        start = time.perf_counter()
        call(argument)
        times_ms.append(1000 * (time.perf_counter() - start))
    return results, times_ms


def figures(name: str, ms: list[float]) -> Case:
    """Return a case with the median, the 99th percentile and the count of these times."""
    median, p99 = np.percentile(ms, [50, 99]).tolist()
    return {"name": name, "ms": median, "p99_ms": p99, "runs": len(ms)}


def gpu_memory(engine: Engine) -> Case:
    """Return the GPU memory in use as a case's figure, or no figure on the CPU.

    It is that of the whole device, so read it before a baseline has run.
    """
    if not engine.gpu:
        return {}
    return {"gpu_memory_mb": engine.gpu.used_bytes() / 1e6}


def peak_host_mb(pid: int) -> float:
    """Return the most resident memory that a process has had, or zero if Linux does not tell."""
    status = Path(f"/proc/{pid}/status").read_text()
    peak_kib = re.search(r"VmHWM:\s*(\d+)", status)
    return int(peak_kib[1]) * 1024 / 1e6 if peak_kib else 0.0


def baseline_device(engine: Engine) -> str:
    """Return PyTorch's device for a baseline: the GPU if both it and the engine can use one."""
    return "cuda" if engine.gpu and torch.cuda.is_available() else "cpu"


def add_baseline(case: Case, name: str, ms: Sequence[float], agreement: float) -> None:
    """Add a baseline to a case's `baselines`, and make the quickest of them its `baseline`."""
    entry = {"baseline": name, "baseline_ms": float(np.median(ms)), "agreement": agreement}
    baselines = case.setdefault("baselines", [])
    baselines.append(entry)
    quickest = min(baselines, key=lambda baseline: baseline["baseline_ms"])
    case.update(quickest)
