import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bev_perception.ops.bev.decode import BOX, decode
from test.ops.running import halves, randoms, run

PLACEMENT = np.array([-10, -4]), 0.5, np.array([[-9, -9, -2], [9, 9, 2]])


def test_a_known_box_and_those_that_are_left_out():
    heatmap, regression = np.zeros((1, 4, 8, 3), np.float32), np.zeros((1, 4, 8, 10), np.float32)
    heatmap[0, 2, 5, 1] = np.log(3)
    regression[0, 2, 5] = 0.5, 0.25, 1, *np.log([4, 2, 1.5]), 1, 0, 3, -1
    regression[0, 2, 6, 8] = np.nan
    chosen = np.ravel_multi_index(([2, 2, 2], [5, 6, 0], [1, 1, 1]), (4, 8, 3))
    boxes = run(None, decode, [heatmap, regression, np.int32([*chosen, -1])], *PLACEMENT)
    assert boxes["label"].tolist() == [1, -1, -1, -1]
    expected = {"center": [-7.25, -2.875, 1], "size": [4, 2, 1.5], "yaw": np.pi / 2}
    for field, value in (expected | {"velocity": [3, -1], "score": 0.75}).items():
        np.testing.assert_allclose(boxes[field][0], value, rtol=1e-6)


@pytest.mark.gpu
@given(
    random=randoms,
    shape=st.tuples(st.integers(1, 50), st.integers(1, 50), st.integers(1, 12)),
    count=st.integers(1, 1024),
    empty=st.booleans(),
)
def test_kernel_equals_numpy(gpu, random, shape, count, empty):
    heatmap = halves(random.normal(0, 4, (1, *shape)))
    regression = halves(random.normal(size=(1, *shape[:2], 10)))
    regression.ravel()[::97], regression.ravel()[::101] = np.nan, 200
    indices = random.integers(-1, 0 if empty else heatmap.size, count, np.int32)
    arrays = [heatmap, regression, indices]
    actual, expected = (run(where, decode, arrays, *PLACEMENT, features=2) for where in (gpu, None))
    for field in BOX.names:
        np.testing.assert_allclose(actual[field], expected[field], rtol=1e-5, atol=1e-5)
