"""The timing of calls, and its figures."""

import time
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, TypeVar

import numpy as np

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


def figures(name: str, ms: list[float]) -> dict[str, Any]:
    median, p99 = np.percentile(ms, [50, 99]).tolist()
    return {"name": name, "ms": median, "p99_ms": p99, "runs": len(ms)}


def table(report: dict[str, Any]) -> str:
    lines = [f"{report['engine']} on {report['device']}, loaded in {report['load_s']:.1f} s"]
    for case in report["cases"]:
        memory, rest = case.get("gpu_memory_mb"), case.get("baseline_after_preprocessing_ms")
        lines += [
            case["name"],
            f"  {case['ms']:.2f} ms median, {case['p99_ms']:.2f} ms p99"
            + (f", {memory:.0f} MB in use on the GPU" if memory else ""),
            f"  {case['baseline']}: {case['baseline_ms']:.1f} ms"
            + (f", or {rest:.1f} ms without its preprocessing" if rest else ""),
            f"  {case['agreement']:.1%} of its results recovered in the worst frame",
        ]
    return "\n".join(lines)
