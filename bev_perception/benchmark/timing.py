"""The timing of calls, and its figures."""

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
    """The results of the first calls, which warm up, and the milliseconds of each later one."""
    stream = iter(inputs)
    results = [call(each) for each in islice(stream, warm_ups)]
    ms: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(ms) < warm_ups or time.perf_counter() < deadline:
        each, start = next(stream), time.perf_counter()
        call(each)
        ms.append(1000 * (time.perf_counter() - start))
    return results, ms


def figures(name: str, ms: list[float]) -> Case:
    median, p99 = np.percentile(ms, [50, 99]).tolist()
    return {"name": name, "ms": median, "p99_ms": p99, "runs": len(ms)}


def gpu_memory(engine: Engine) -> Case:
    """Of the whole device, so read it before a baseline has run."""
    return {"gpu_memory_mb": engine.gpu.used_bytes() / 1e6} if engine.gpu else {}


def peak_host_mb(pid: int) -> float:
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0.0


def baseline_device(engine: Engine) -> str:
    return "cuda" if engine.gpu and torch.cuda.is_available() else "cpu"


def with_baseline(case: Case, name: str, ms: Sequence[float], agreement: float) -> None:
    """Adds it to the case's `baselines`. The quickest of them is its `baseline`."""
    entry = {"baseline": name, "baseline_ms": float(np.median(ms)), "agreement": agreement}
    case.setdefault("baselines", []).append(entry)
    case |= min(case["baselines"], key=lambda each: each["baseline_ms"])
