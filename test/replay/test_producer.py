import os
import resource
import signal
import tempfile
import time
from functools import partial
from itertools import count

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bev_perception.errors import PerceptionError
from bev_perception.replay.producer import produce_in_a_process


def arrays():
    for size in (1, 50_000):
        for columns in (2, 3):
            yield np.random.default_rng(size).random((size, 3))[:, :columns]


def arrays_and_then_an_error():
    yield from ((array, array + 1) for array in arrays())
    raise PerceptionError("the cause")


def process_ids(number=None):
    return (os.getpid() for _ in (range(number) if number else count()))


def items_beyond_the_room():
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    yield np.zeros(10_000)


def test_items_and_then_the_error_arrive_in_order():
    with produce_in_a_process(arrays_and_then_an_error) as stream:
        for array in arrays():
            np.testing.assert_array_equal(next(stream), [array, array + 1])
        with pytest.raises(PerceptionError, match="the cause"):
            next(stream)


@given(st.lists(st.none() | st.binary(), max_size=12))
def test_streams_of_any_length_follow_each_other(items):
    with produce_in_a_process(partial(list, items)) as stream:
        assert list(stream) == items


def test_a_process_is_kept_only_if_its_stream_has_finished():
    with produce_in_a_process(partial(process_ids, 1)) as stream:
        [first] = stream
    with produce_in_a_process(process_ids) as stream:
        assert next(stream) == first != os.getpid()
    assert not psutil.pid_exists(first)


def test_a_death_is_an_error_only_during_a_stream():
    with produce_in_a_process(partial(process_ids, 1)) as stream:
        [idle] = stream
    os.kill(idle, signal.SIGKILL)
    while (
        psutil.Process(idle).status() != psutil.STATUS_ZOMBIE
        or psutil.Process(idle).num_threads() > 1
    ):
        time.sleep(0.01)
    with produce_in_a_process(process_ids) as stream:
        os.kill(next(stream), signal.SIGKILL)
        with pytest.raises(PerceptionError, match="killed"):
            list(stream)


def test_a_full_temporary_folder_is_named():
    message = f"{tempfile.gettempdir()}: TMPDIR needs room"
    with (
        produce_in_a_process(items_beyond_the_room) as stream,
        pytest.raises(PerceptionError, match=message),
    ):
        next(stream)
