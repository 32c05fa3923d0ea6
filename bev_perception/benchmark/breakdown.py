"""Times each stage and operator in its place among the others."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain, groupby
from typing import TYPE_CHECKING

import numpy as np

from bev_perception.compute.program import NamedStep, Program, Step

if TYPE_CHECKING:
    from bev_perception.compute.gpu import CudaStream

_GPU_RUNS = 21
"""The number of runs of which the median is taken on a GPU. The CPU runs once."""


def breakdown(programs: Sequence[Program]) -> dict[str, float]:
    """Return the median milliseconds of the programs' named steps, summed by name.

    The steps run again on the inputs of the last run. The times of forked ones overlap.
    """
    timed_program = Program(programs[0].gpu)
    timers = []
    all_steps = chain.from_iterable(program.steps for program in programs)
    for owner, steps in groupby(all_steps, _name_and_stream):
        if owner:
            name, stream = owner
            timers.append((name, _add_timed_steps(timed_program, steps, stream)))
        else:
            timed_program.steps += steps
    timed_program.prepare()

    runs = []
    for _ in range(_GPU_RUNS if timed_program.gpu else 1):
        timed_program.run()
        totals: defaultdict[str, float] = defaultdict(float)
        for name, elapsed_ms in timers:
            totals[name] += elapsed_ms()
        runs.append(totals)
    return {name: float(np.median([run[name] for run in runs])) for name in runs[0]}


def _name_and_stream(step: Step) -> tuple[str, CudaStream | None] | None:
    return (step.name, step.gpu) if isinstance(step, NamedStep) else None


def _add_timed_steps(
    program: Program, steps: Iterable[Step], stream: CudaStream | None
) -> Callable[[], float]:
    """Add steps to a program, and return a function that tells their milliseconds after a run."""
    if stream:
        start = stream.event()
        end = stream.event()
        program.steps += [partial(stream.mark, start), *steps, partial(stream.mark, end)]
        return lambda: end - start

    marks_ms: list[float] = []

    def mark() -> None:
        marks_ms.append(1000 * time.perf_counter())

    program.steps += [mark, *steps, mark]
    return lambda: marks_ms[-1] - marks_ms[-2]
