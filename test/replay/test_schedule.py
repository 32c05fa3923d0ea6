import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bev_perception.replay.schedule import run_in_turn, run_interleaved, run_on_a_thread
from bev_perception.seam.pipeline import Work, upload_buffers


class Logged(Work):
    def __init__(self, name, events):
        self.name = name
        self.events = events
        events.append(f"prepare {name}")

    def launch(self):
        self.events.append(f"launch {self.name}")

    def wait(self):
        self.events.append(f"wait {self.name}")

    def finish(self):
        self.events.append(f"finish {self.name}")
        return [self.name]


def test_the_next_work_is_prepared_and_the_last_one_finished_while_one_runs():
    events = []
    list(run_interleaved((Logged(name, events), None) for name in "abc"))
    assert events[4:9] == ["launch b", "prepare c", "finish a", "wait b", "launch c"]


@pytest.mark.parametrize("schedule", [run_interleaved, run_in_turn, run_on_a_thread])
@given(count=st.integers(0, 9))
def test_no_upload_buffer_is_filled_while_it_is_read(schedule, count):
    events = []
    results = list(schedule((Logged(number, events), -number) for number in range(count)))
    assert results == [([number], -number) for number in range(count)]
    buffers = upload_buffers(live=False)
    buffer_of = [next(buffers) for _ in range(count)]
    for number in range(count):
        start, end = events.index(f"prepare {number}"), events.index(f"wait {number}")
        meanwhile = [int(event[8:]) for event in events[start + 1 : end] if "prepare" in event]
        assert buffer_of[number] not in [buffer_of[other] for other in meanwhile]
        assert not number or events.index(f"wait {number - 1}") < events.index(f"launch {number}")


def test_closing_leaves_no_thread():
    before = threading.active_count()
    results = run_on_a_thread((Logged(number, []), None) for number in range(100))
    next(results)
    results.close()
    assert threading.active_count() == before
