from hypothesis import given
from hypothesis import strategies as st

from bev_perception.sensors.synchroniser import Synchroniser
from test.drives import MS
from test.ops.running import randoms


def sweeps(synchroniser, images):
    """For each set emitted, the sweeps that its images came from."""
    sets = [found for image in images for found in synchroniser.add(*image)]
    return [{sweep for _, sweep in found} for found in sets]


@given(randoms, st.integers(1, 8), st.sampled_from([33, 83, 500]), st.sampled_from([0, 0.1, 0.4]))
def test_every_whole_sweep_becomes_a_set_and_no_other(random, cameras, period, spread):
    offsets, images, whole = random.uniform(0, spread * min(period, 200), cameras), [], []
    for sweep in range(40):
        present = [c for c in range(cameras) if sweep < 3 or random.random() > 0.03]
        whole += [{sweep}] * (len(present) == cameras)
        for camera in present:
            stamp = round((sweep * period + offsets[camera] + random.uniform(0, 0.5)) * MS)
            arrival = stamp + random.uniform(0, 0.9 * period) * MS
            images += [(arrival, (camera, stamp, sweep))] * (1 + (random.random() < 0.1))
    assert sweeps(Synchroniser(cameras, 100 * MS), [image for _, image in sorted(images)]) == whole


def test_a_start_in_mid_sweep_is_corrected():
    images = [(c, (83 * sweep + 8 * c) * MS, sweep) for sweep in range(5) for c in range(6)]
    assert sweeps(Synchroniser(6, 100 * MS), images[3:])[-3:] == [{2}, {3}, {4}]


def test_cameras_spread_over_the_whole_period_lose_nothing():
    images = [
        (c, (60 * sweep + 10 * c + sweep % 3) * MS, sweep) for sweep in range(30) for c in range(6)
    ]
    assert sweeps(Synchroniser(6, 100 * MS), images) == [{sweep} for sweep in range(30)]


def test_a_dead_camera_does_not_make_the_queues_grow():
    synchroniser = Synchroniser(2, 100 * MS)
    assert not sweeps(synchroniser, [(0, sweep * 100 * MS, sweep) for sweep in range(1000)])
    assert synchroniser.unmatched[0] == 979
