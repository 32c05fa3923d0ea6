from itertools import count

import pytest

from bev_perception.errors import PerceptionError
from bev_perception.overlap import on_a_thread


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
