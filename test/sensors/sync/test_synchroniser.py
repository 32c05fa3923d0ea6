from collections import Counter
from itertools import accumulate, cycle, islice

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bev_perception.sensors.sync.synchroniser import Synchroniser
from test.drives import MS, START
from test.ops.running import randoms


def run(cameras, images, patience=0):
    """Each set as {camera: sweep}, and the sweep that was arriving when it came."""
    unused, sets, delays = Counter(), [], []
    synchroniser = Synchroniser(cameras, 500 * MS, lambda c, _: unused.update([c]), patience)
    for camera, ms, sweep in [*images, (None, 0, 0)]:
        if camera is not None:
            synchroniser.add(camera, START + round(ms * MS), sweep)
        for found in synchroniser.sets(last=camera is None):
            sets.append({c: image.item for c, image in found.items()})
            delays.append(sweep - min(sets[-1].values()))
    synchroniser.clear("")
    assert unused.total() + sum(map(len, sets)) == len(images)
    return sets, delays


def staggered(sweeps, cameras=6, period=83, step=8):
    return [
        (c, period * sweep + step * c, sweep) for sweep in range(sweeps) for c in range(cameras)
    ]


def by_sweep(images):
    sweeps = sorted({sweep for *_, sweep in images})
    return [{c: sweep for c, _, sweep in images if sweep == wanted} for wanted in sweeps]


@given(
    randoms,
    st.integers(1, 8),
    st.sampled_from([33, 83, 500]),
    st.sampled_from([0, 0.1, 0.4]),
    st.booleans(),
)
@settings(max_examples=150)
def test_every_sweep_becomes_a_set_of_all_that_came(random, cameras, period, spread, live):
    """Images are lost, repeated and late. In a bag they also overtake one another."""
    offsets, images = random.uniform(0, spread * period, cameras), []
    lateness = 0.5 * period if live or cameras < 3 else min(1.5 * period, 400)
    for sweep in range(40):
        steady = not 3 <= sweep < 37
        for camera in (c for c in range(cameras) if steady or random.random() > 0.03):
            stamp = sweep * period + offsets[camera] + random.uniform(0, 0.5)
            arrival = stamp + (0 if steady or camera else random.uniform(0, lateness))
            images += [(arrival, (camera, stamp, sweep))] * (1 + (random.random() < 0.1))
    images = [image for _, image in sorted(images)]
    assert run(cameras, images, patience=0 if live else 1000 * MS)[0] == by_sweep(images)


def test_a_start_in_mid_sweep_is_corrected():
    assert run(6, staggered(5)[3:])[0][-3:] == by_sweep(staggered(5))[-3:]


def test_cameras_spread_over_the_whole_period_lose_nothing():
    images = [(c, ms + sweep % 3, sweep) for c, ms, sweep in staggered(30, period=60, step=10)]
    assert run(6, images)[0] == by_sweep(images)


@pytest.mark.parametrize("step", [0, 8])
@pytest.mark.parametrize("dead", [{0}, {3}, {5}, {0, 1, 2, 4, 5}])
def test_the_others_go_on_within_two_periods_and_the_dead_come_back(dead, step):
    images = [i for i in staggered(60, step=step) if not (i[0] in dead and 10 <= i[2] < 50)]
    sets, delays = run(6, images)
    assert sets[:50] + sets[51:] == by_sweep(images)[:50] + by_sweep(images)[51:]
    assert max(delays) <= 1
    assert not any(delays[13:50])


def test_a_camera_that_never_starts_is_left_out_after_a_second():
    images = [image for image in staggered(30) if image[0] != 2]
    sets, delays = run(6, images)
    assert (sets, delays[0], delays[-1]) == (by_sweep(images), 12, 0)


def test_a_camera_with_a_steady_delay_of_several_periods_is_waited_for():
    images = sorted(staggered(40, period=33, step=0), key=lambda i: i[1] + 120 * (i[0] == 4))
    assert run(6, images)[0] == by_sweep(images)


def test_a_pause_of_the_whole_rig_is_no_ones_death():
    images = [image for image in staggered(90) if not (9 < image[2] < 14 or 29 < image[2] < 80)]
    assert run(6, images)[0] == by_sweep(images)


def test_a_faster_camera_does_not_make_sets_of_its_own():
    fast = [(2, 33.3 * index, index / 3) for index in range(60)]
    sets, _ = run(3, sorted(staggered(20, 2, 100, 1) + fast, key=lambda image: image[1]))
    assert sets == [dict.fromkeys(range(3), sweep) for sweep in range(20)]


@pytest.mark.parametrize("sweeps", [5, 30])
def test_a_loop_of_any_length_starts_again(sweeps):
    assert run(6, staggered(sweeps) * 3)[0] == by_sweep(staggered(sweeps)) * 3


@pytest.mark.parametrize("wrong_ms", [-5000, 10**9])
def test_one_wrong_stamp_disturbs_at_most_two_sets(wrong_ms):
    images = staggered(30)
    images.insert(62, (4, wrong_ms, 99))
    sets, _ = run(6, images)
    assert all(99 not in found.values() for found in sets)
    assert sum(whole not in sets for whole in by_sweep(staggered(30))) <= 2


@pytest.mark.parametrize("patience", [0, 1000 * MS])
@pytest.mark.parametrize("phase", range(3))
def test_twelve_of_a_lidars_twenty_turns_as_in_nuscenes(phase, patience):
    starts = accumulate(islice(cycle([100, 100, 50]), phase, 60), initial=0)
    images = [(c, start + 8.5 * c, sweep) for sweep, start in enumerate(starts) for c in range(6)]
    assert run(6, images, patience)[0] == by_sweep(images)
