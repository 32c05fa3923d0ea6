import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from bev_perception.ops.top_k import top_k
from test.ops.running import halves, randoms, run


def test_ties_go_to_the_lower_index_and_nan_never_wins():
    values = np.float32([[1, 5, np.nan, 5, -2, 0, 3]])
    assert run(None, top_k, [values, np.float32([0])], 6).tolist() == [[1, 3, 6, 0, -1, -1]]
    assert run(None, top_k, [values, np.float32([0])], 1).tolist() == [[1]]
    assert run(None, top_k, [values, np.float32([0])], 2, [3, 4]).tolist() == [[[1, 0], [3, 6]]]


@pytest.mark.gpu
@given(
    random=randoms,
    size=st.integers(0, 200_000),
    k=st.sampled_from([1, 120, 500, 1024]),
    floor=st.sampled_from([-np.inf, -2.2, 0, 2.5, np.inf]),
    step=st.sampled_from([1e-4, 0.5, 100]),
)
@example(random=np.random.default_rng(0), size=0, k=500, floor=0, step=1)
@example(random=np.random.default_rng(0), size=163_840, k=500, floor=-np.inf, step=100)
def test_kernel_equals_numpy(gpu, random, size, k, floor, step):
    values = np.round(random.normal(size=(2, size)) / step) * step
    values[:, ::1001], values[:, 5::7001] = np.nan, np.inf
    segments = [size // 40, 0, size - size // 40] * (size % 2)
    for exact in (False, True):
        arrays, options = (
            [values if exact else halves(values), np.float32([floor])],
            {"full_precision": exact},
        )
        results = (
            run(where, top_k, arrays, k, segments, features=1, **options) for where in (gpu, None)
        )
        np.testing.assert_array_equal(*results)
