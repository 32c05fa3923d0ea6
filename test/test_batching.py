import pytest
from hypothesis import given
from hypothesis import strategies as st

from bev_perception.batching import Failure, expand, in_batches, in_batches_or_failures
from bev_perception.errors import GpuError

groups = st.lists(st.lists(st.integers(-3, 30), max_size=9), max_size=7)
sizes = st.integers(1, 12)


@given(groups, sizes)
def test_collapse_undoes_expand_and_batches_are_full(frames, size):
    batches = []

    def double(batch):
        batches.append(batch)
        return [2 * item for item in batch]

    regions = expand(iter(frame) for frame in frames)
    assert regions.collapse(regions.items) == frames
    results = regions.collapse(in_batches(double, regions.items, size))
    assert results == [[2 * item for item in frame] for frame in frames]
    assert list(map(len, batches)) == [size] * -(-sum(map(len, frames)) // size)


@given(st.lists(groups, max_size=4), sizes)
def test_pairs_nest(cameras, size):
    frames = expand(cameras)
    regions = expand(frames.items)
    results = in_batches(lambda batch: list(map(str, batch)), regions.items, size)
    expected = [[list(map(str, frame)) for frame in camera] for camera in cameras]
    assert frames.collapse(regions.collapse(results)) == expected


@given(groups, sizes)
def test_a_failed_region_keeps_its_place_and_its_siblings(frames, size):
    def refuse_negatives(batch):
        assert len(batch) == size
        if min(batch) < 0:
            raise ValueError(min(batch))
        return batch

    regions = expand(frames)
    once = in_batches_or_failures(refuse_negatives, regions.items, size)
    twice = in_batches_or_failures(refuse_negatives, once, size)
    for frame, results in zip(frames, regions.collapse(twice), strict=True):
        assert [isinstance(each, Failure) for each in results] == [item < 0 for item in frame]
        assert [r.error.args[0] if isinstance(r, Failure) else r for r in results] == frame


def test_mistakes_and_a_broken_gpu_are_not_hidden():
    def broken(_batch):
        raise GpuError

    with pytest.raises(GpuError):
        in_batches_or_failures(broken, [1, 2], 2)
    with pytest.raises(ValueError, match="1 results came back for a batch of 2"):
        in_batches(lambda batch: batch[:1], [1, 2], 2)
    with pytest.raises(ValueError, match="1 results were given for 2 items"):
        expand([[1], [2]]).collapse([1])
