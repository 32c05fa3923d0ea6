import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bev_perception.ops.bev.decode import BOX
from bev_perception.ops.bev.rotated_nms import intersection_area, rotated_nms
from test.ops.running import randoms, run

SCALES = np.array([1, 0.5, 3])


def area(offset, turn, half_a, half_b):
    return intersection_area(*(np.array([value]) for value in (offset, turn, half_a, half_b)))[0]


@pytest.mark.parametrize(
    ("offset", "turn", "half_b", "expected"),
    [
        (0j, 0, (2, 1), 8),
        (0j, np.pi, (2, 1), 8),
        (0j, np.pi / 2, (2, 1), 4),
        (1 + 0j, 0, (2, 1), 6),
        (4 + 0j, 0, (2, 1), 0),
        (4 + 2j, 0, (2, 1), 0),
        (0j, 0.7, (9, 9), 8),
        (0j, 0.7, (0.5, 0.5), 1),
        (0j, 0.7, (0, 0), 0),
    ],
)
def test_area_with_shared_edges_and_containment(offset, turn, half_b, expected):
    assert area(offset, turn, (2, 1), half_b) == pytest.approx(expected, abs=1e-9)


@given(randoms)
def test_area_equals_a_count_of_points(random):
    offset, turn = complex(*random.normal(size=2)), random.uniform(-7, 7)
    half_a, half_b = random.uniform(0.2, 3, (2, 2))
    axis = (np.arange(500) + 0.5) / 250 - 1
    in_b = (axis * half_a[0] + 1j * half_a[1] * axis[:, None] - offset) * np.exp(-1j * turn)
    share = ((abs(in_b.real) < half_b[0]) & (abs(in_b.imag) < half_b[1])).mean()
    assert area(offset, turn, half_a, half_b) / (4 * half_a.prod()) == pytest.approx(
        share, abs=3e-3
    )


def test_suppression_is_greedy_scaled_and_across_classes():
    boxes = np.zeros(7, BOX)
    boxes["size"] = 2
    boxes["center"][:, 0] = 0, 0, 1, 2, 20, 23, 23
    boxes["label"] = -1, 0, 0, 0, 2, 2, 1
    keep = run(None, rotated_nms, [boxes], SCALES, 0.2)
    assert keep.tolist() == [False, True, False, True, True, False, True]


@pytest.mark.gpu
@given(
    random=randoms,
    count=st.one_of(st.integers(1, 1024), st.sampled_from([32, 33, 500, 1024])),
    spread=st.sampled_from([0, 3, 20]),
    unused=st.sampled_from([0, 0.2, 1]),
    upright=st.booleans(),
)
def test_kernel_equals_numpy(gpu, random, count, spread, unused, upright):
    boxes = np.zeros(count, BOX)
    boxes["center"] = random.normal(0, spread, (count, 3))
    boxes["size"] = random.uniform(0.3, 6, (count, 3))
    boxes["yaw"] = 0 if upright else random.uniform(-np.pi, np.pi, count)
    boxes["label"] = np.where(random.random(count) < unused, -1, random.integers(0, 3, count))
    actual, expected = (run(where, rotated_nms, [boxes], SCALES, 0.2) for where in (gpu, None))
    np.testing.assert_array_equal(actual, expected)
