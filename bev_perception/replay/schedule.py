"""The orders in which replay takes the steps of successive works."""

from collections.abc import Generator, Iterable
from contextlib import closing
from typing import Any, TypeVar

from bev_perception.overlap import on_a_thread
from bev_perception.seam.pipeline import Work

Tag = TypeVar("Tag")
"""Whatever travels with a work, and comes out with its results."""


def run_interleaved(
    works: Iterable[tuple[Work[Any], Tag]],
) -> Generator[tuple[list[Any], Tag], None, None]:
    """Yield the results of works that a GPU runs by itself, all on the caller's thread.

    While one runs, the next is prepared and the one before is finished. Threads would only keep
    the GPU waiting for the GIL.
    """
    running: tuple[Work[Any], Tag] | None = None
    unfinished: tuple[Work[Any], Tag] | None = None
    for work, tag in works:
        if unfinished:
            yield _finish(*unfinished)
        if running:
            running[0].wait()
        unfinished = running
        work.launch()
        running = work, tag
    if unfinished:
        yield _finish(*unfinished)
    if running:
        running[0].wait()
        yield _finish(*running)


def _finish(work: Work[Any], tag: Tag) -> tuple[list[Any], Tag]:
    return work.finish(), tag


def run_in_turn(
    works: Iterable[tuple[Work[Any], Tag]],
) -> Generator[tuple[list[Any], Tag], None, None]:
    """Yield the results of works that keep the CPU busy, while a thread prepares the next."""
    with closing(on_a_thread(works)) as prepared:
        for work, tag in prepared:
            yield work.run(), tag


def run_on_a_thread(
    works: Iterable[tuple[Work[Any], Tag]],
) -> Generator[tuple[list[Any], Tag], None, None]:
    """Yield the results of works that wait for a GPU, while a thread already runs the next."""
    with closing(run_in_turn(works)) as results:
        yield from on_a_thread(results)
