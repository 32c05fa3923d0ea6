"""The time of each stage and operator, where it runs among the others."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from bev_perception.compute.program import NamedStep, Program, Step

if TYPE_CHECKING:
    from bev_perception.compute.gpu import CudaStream


def breakdown(programs: Sequence[Program]) -> dict[str, float]:
    """Median milliseconds by name, on the inputs of the last run. Forked ones overlap."""
    timed, spans, runs = Program(programs[0].gpu), [], []
    every = (step for program in programs for step in program.steps)
    for owner, steps in groupby(every, _owner):
        if owner:
            spans.append((owner[0], _timed_within(timed, steps, owner[1])))
        else:
            timed.steps += steps
    timed.prepare()
    for _ in range(21 if timed.gpu else 1):
        timed.run()
        runs.append(totals := defaultdict[str, float](float))
        for name, elapsed in spans:
            totals[name] += elapsed()
    return {name: float(np.median([run[name] for run in runs])) for name in runs[0]}


def _owner(step: Step) -> tuple[str, CudaStream | None] | None:
    return (step.name, step.gpu) if isinstance(step, NamedStep) else None


def _timed_within(
    program: Program, steps: Iterable[Step], gpu: CudaStream | None
) -> Callable[[], float]:
    """Adds the steps. Returns what tells their milliseconds after a run."""
    if gpu:
        start, end = gpu.event(), gpu.event()
        program.steps += [partial(gpu.mark, start), *steps, partial(gpu.mark, end)]
        return lambda: end - start
    times: list[float] = []

    def mark() -> None:
        times.append(1000 * time.perf_counter())

    program.steps += [mark, *steps, mark]
    return lambda: times[-1] - times[-2]
