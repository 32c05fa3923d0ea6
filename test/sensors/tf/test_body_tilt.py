import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bev_perception.sensors.stamps import SECOND
from bev_perception.sensors.tf.body_tilt import BodyTilt
from bev_perception.sensors.transforms import level_pose, tilted_pose
from test.ops.running import randoms

TIMES = np.arange(0, 6, 0.1)


def tilts(poses, since_ns=0):
    """In degrees, for poses at 10 Hz."""
    tilt = BodyTilt()
    pairs = zip(TIMES, poses, strict=True)
    return np.degrees([tilt.at(round(t * SECOND), pose, since_ns) for t, pose in pairs])


def on_a_plane(speeds, turn_rates, pitches=0.0, rolls=0.0):
    yaws = np.cumsum(turn_rates + 0 * TIMES) / 10
    places = np.cumsum(speeds * np.exp(1j * yaws)) / 10
    angles = np.radians([pitches + 0 * TIMES, rolls + 0 * TIMES]).T
    return [
        level_pose(yaw, (place.real, place.imag, 0)) @ tilted_pose(*tilt)
        for yaw, place, tilt in zip(yaws, places, angles, strict=True)
    ]


@given(randoms, st.floats(-20, 20), st.floats(-0.4, 0.4))
def test_no_slope_is_taken_for_a_tilt(random, speed, turn_rate):
    odom_from_hill = tilted_pose(*random.uniform(-0.2, 0.2, 2) * random.choice([0.1, 1]))
    poses = [odom_from_hill @ pose for pose in on_a_plane(speed, turn_rate)]
    assert abs(tilts(poses)).max() < 1e-6


def test_crests_and_dips_are_no_tilt():
    x = 10 * TIMES
    z, slope = np.sin(x / 15), np.cos(x / 15) / 15
    poses = [
        level_pose(0, (along, 0, up)) @ tilted_pose(-np.arctan(rise), 0)
        for along, up, rise in zip(x, z, slope, strict=True)
    ]
    assert abs(tilts(poses)).max() < 0.3  # Against a slope of up to 3.8°.


@pytest.mark.parametrize("direction", [1, -1])
def test_braking_to_a_halt_on_a_hill(direction):
    pitches = 1.5 * np.sin(np.pi * np.clip(TIMES - 1, 0, 4) / 4) ** 2
    drive = on_a_plane(direction * np.clip(15 - 3 * TIMES, 0, 12), 0, pitches)
    found = tilts([tilted_pose(-0.1, 0.05) @ pose for pose in drive])
    np.testing.assert_allclose(found, np.column_stack([pitches, 0 * TIMES]), atol=1e-6)


def test_leaning_out_of_a_bend_on_a_hill():
    turn_rates = 0.3 * np.sin(np.pi * np.clip(TIMES - 1, 0, 4) / 4)
    rolls = 0.5 * 12 * turn_rates
    found = tilts([tilted_pose(0.05, 0.05) @ pose for pose in on_a_plane(12, turn_rates, 0, rolls)])
    np.testing.assert_allclose(found, np.column_stack([0 * TIMES, rolls]), atol=0.15)


def test_a_steep_hill_that_the_odometry_does_not_climb_is_no_tilt():
    assert not tilts(on_a_plane(10, 0, pitches=-4)).any()


def test_a_jump_of_the_odometry_is_no_tilt():
    tilt = BodyTilt()
    tilt.at(0, np.eye(4), 0)
    assert tilt.at(SECOND, level_pose(0, (10, 0, 0.2)), since_ns=SECOND // 2) == (0, 0)
