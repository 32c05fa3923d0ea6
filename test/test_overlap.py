from itertools import count

import pytest

from bev_perception.errors import PerceptionError
from bev_perception.overlap import interleaved, on_a_thread


def test_items_and_then_the_error_arrive_in_order():
    def items():
        yield from "abc"
        raise PerceptionError("the cause")

    stream = on_a_thread(items())
    assert [next(stream) for _ in range(3)] == ["a", "b", "c"]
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
