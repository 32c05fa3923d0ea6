import multiprocessing
import os
from itertools import count

import numpy as np
import pytest

from bev_perception.errors import PerceptionError
from bev_perception.overlap import in_a_process, interleaved, on_a_thread


@pytest.mark.parametrize("overlapped", [in_a_process, on_a_thread])
def test_items_and_then_the_error_arrive_in_order(overlapped):
    arrays = [
        np.random.default_rng(size).random((size, 3))[:, :step]
        for size in (1, 50_000)
        for step in (2, 3)
    ]

    def items():
        yield from ((array, array + 1) for array in arrays)
        raise PerceptionError("the cause")

    stream = overlapped(items())
    for array in arrays:
        np.testing.assert_array_equal(next(stream), [array, array + 1])
    with pytest.raises(PerceptionError, match="the cause"):
        next(stream)


def test_a_thread_is_only_one_item_ahead():
    made = count()
    stream = on_a_thread(made)
    assert [next(stream), next(stream)] == [0, 1]
    stream.close()
    assert next(made) == 3


@pytest.mark.parametrize("items", ["", "a", "abc"])
def test_the_next_item_is_made_and_the_last_one_used_while_one_runs(items):
    events = []

    def launch(item):
        events.append(f"launch {item}")
        return lambda: events.append(f"collect {item}") or item

    made = (events.append(f"make {item}") or item for item in items)
    for item in interleaved(launch, made):
        events.append(f"use {item}")
    assert [event[-1] for event in events if event.startswith("use")] == list(items)
    if len(items) == 3:
        assert events[4:9] == ["launch b", "make c", "use a", "collect b", "launch c"]


def test_a_process_ends_with_its_stream_and_its_death_is_an_error():
    stream = in_a_process(count())
    assert next(stream) == 0
    stream.close()
    assert not multiprocessing.active_children()
    with pytest.raises(PerceptionError, match="killed"):
        list(in_a_process(map(os._exit, [1])))
