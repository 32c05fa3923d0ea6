import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from bev_perception.ops.bev.lift_pool import lift_pool
from test.ops.running import halves, randoms, run


def scene(random, cameras, rows, columns, bins, channels):
    cells = tuple(random.integers(1, 40, 2).tolist())
    logits = halves(random.normal(0, 3, (cameras, rows, columns, bins)))
    context = halves(random.normal(0, 5, (cameras, rows, columns, channels)))
    matrices = random.normal(
        0, [[0.05, 0.005, 0.4, 8]] * 2 + [[0, 0.002, 0.02, 0.3]], (cameras, 3, 4)
    )
    matrices[:, :2, 3] += np.divide(cells, 2)
    return [logits, context, matrices.astype(np.float32)], np.linspace(1, 30, bins), cells


@given(randoms)
def test_numpy_sums_every_point_in_its_cell(random):
    (logits, context, matrices), depths, cells = arguments = scene(random, 2, 3, 4, 5, 3)
    expected, weights = np.zeros((cells[1], cells[0], 3)), softmax(logits, axis=-1)
    for camera, row, column, index in np.ndindex(logits.shape):
        depth = depths[index]
        x, y, z = map(int, matrices[camera] @ [column * depth, row * depth, depth, 1])
        if 0 <= x < cells[0] and 0 <= y < cells[1] and z == 0:
            expected[y, x] += weights[camera, row, column, index] * context[camera, row, column]
    np.testing.assert_allclose(run(None, lift_pool, *arguments)[0], expected, atol=1e-4)


@pytest.mark.gpu
@given(
    random=randoms,
    cameras=st.integers(1, 8),
    rows=st.integers(1, 40),
    columns=st.integers(1, 50),
    bins_and_channels=st.sampled_from([(1, 1), (59, 64), (118, 80), (33, 7), (256, 256)]),
)
def test_kernel_equals_numpy(gpu, random, cameras, rows, columns, bins_and_channels):
    arguments = scene(random, cameras, rows, columns, *bins_and_channels)
    actual, expected = (run(where, lift_pool, *arguments, features=2) for where in (gpu, None))
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("on_gpu", [False, pytest.param(True, marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("cameras", "shift"), [(0, 0), (3, 1e4), (3, -1e30), (3, np.nan)])
def test_no_points_in_the_grid_give_zeros(request, on_gpu, cameras, shift):
    arrays, *settings = scene(np.random.default_rng(0), cameras, 5, 6, 33, 7)
    arrays[2][:, 0, 3] = shift
    gpu = request.getfixturevalue("gpu") if on_gpu else None
    assert not run(gpu, lift_pool, arrays, *settings, features=2).any()
