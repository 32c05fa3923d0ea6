import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bev_perception.bevdet.history import History, speed_factor
from test.drives import MS

POSE = np.eye(4)


def test_missing_past_frames_are_left_for_the_current_one():
    history = History(8, 0.5)
    choice = [history.advance(step * 500 * MS, POSE) for step in range(4)][-1]
    assert [saved and saved.stamp_ns // MS for saved in choice.past] == [1000, 500, 0] + [None] * 5


def test_keyframes_at_the_extremes_of_training_show_motion():
    history = History(1, 0.5)
    choices = [history.advance(ms * MS, POSE) for ms in (0, 399, 1000, 1300)]
    assert [choice.shows_motion for choice in choices] == [False, True, True, False]


def test_speeds_are_corrected_for_the_true_age():
    history = History(1, 0.5)
    factors = [history.advance(ms * MS, POSE).speed_factor for ms in (0, 400, 900, 1500)]
    np.testing.assert_allclose(factors, [1, 1.25, 1, 5 / 6])
    assert speed_factor([0.55, None, 1.65], 0.5) == pytest.approx(1 / 1.1)


@given(st.sampled_from([2, 7, 12, 30, 60, 200]), st.integers(1, 8), st.randoms())
def test_slots_hold_frames_of_the_right_age_at_any_rate(rate, past_frames, random):
    history, content = History(past_frames, 0.5), {}
    for step in range(6 * rate):
        stamp = round((step + random.uniform(-0.02, 0.02)) / rate * 1e9)
        choice = history.advance(stamp, POSE)
        assert 0 <= choice.slot < history.capacity
        content[choice.slot] = stamp
        assert all(content[saved.slot] == saved.stamp_ns for saved in choice.past if saved)
    ages = [(stamp - saved.stamp_ns) / 1e9 for saved in choice.past]
    np.testing.assert_allclose(
        ages, 0.5 * np.arange(1, past_frames + 1), atol=max(0.55 / rate, 0.03)
    )
    assert choice.shows_motion
