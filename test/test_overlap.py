import multiprocessing
import os
from itertools import count

import numpy as np
import pytest

from bev_perception.errors import PerceptionError
from bev_perception.overlap import in_a_process, on_a_thread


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


def test_a_process_ends_with_its_stream_and_its_death_is_an_error():
    stream = in_a_process(count())
    assert next(stream) == 0
    stream.close()
    assert not multiprocessing.active_children()
    with pytest.raises(PerceptionError, match="killed"):
        list(in_a_process(map(os._exit, [1])))
