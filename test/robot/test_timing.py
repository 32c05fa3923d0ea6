"""Messages at the times at which they really come give the boxes of clean input."""

from collections import defaultdict
from itertools import pairwise

import numpy as np

from bev_perception.sensors.stamps import SECOND
from bev_perception.simulation.driving.drive import Drive
from bev_perception.simulation.driving.settings import DriveSettings
from test.drives import MS
from test.scenes import DEFAULTS, assert_equal, assert_near, scene, sweep, true_boxes

FAST = {"rate": 8, "seconds": 1.25}


def test_late_repeated_and_reordered_images(replay):
    random, entries = np.random.default_rng(0), scene(**FAST)
    disordered = [
        (
            time + int(random.integers(300 * MS)) * ("/cam_" in topic and sweep(message, 8) > 1),
            topic,
            message,
        )
        for time, topic, message in entries
        for _ in range(1 + ("image" in topic and random.random() < 0.2))
    ]
    assert_equal(replay(entries), replay(disordered))


def test_stamps_spread_over_a_whole_period(replay, monkeypatch):
    monkeypatch.setattr(DriveSettings, "exposure_delay", lambda rig, c, n: c / n / rig.rate)
    entries = [entry for each in Drive(DriveSettings(**DEFAULTS | FAST)) for entry in each]
    found = replay(entries)
    assert [result.stamp_ns for result in found] == list(true_boxes(entries))
    assert_near(true_boxes(entries)[found[-1].stamp_ns], found[-1], 0.3, 0.4)


def test_a_looped_bag_starts_afresh(replay):
    entries = scene(seconds=2)
    found = replay(entries + [(time + 2 * SECOND, *rest) for time, *rest in entries])
    assert_equal(found[:4], found[4:])
    assert not {box.id for box in found[3]} & {box.id for box in found[4]}


def test_velocities_are_unknown_after_a_long_gap(replay):
    entries = scene(seconds=3.5)
    found = replay(e for e in entries if "image" not in e[1] or sweep(e[2]) not in (2, 3, 4))
    assert [result.velocity_known for result in found] == [False, True, False, True]
    assert_near(true_boxes(entries)[found[-1].stamp_ns], found[-1], 0.3, 0.4)


def test_ids_follow_objects(replay):
    """At 2 Hz, oncoming cars move past one another's places from frame to frame."""
    settings = DriveSettings(**DEFAULTS | {"seconds": 3.5})
    world, ids = Drive(settings).world, defaultdict(list)
    for index, result in enumerate(replay(scene(seconds=3.5))):
        in_odom = result.seen_from("odom", world.odom_from_base(index / 2))
        assert len({box.id for box in result}) == len(result)
        for box in in_odom:
            distances = np.hypot(*(world.poses(index / 2)[:, :2] - box.center[:2]).T)
            if distances.min() < 0.7 and box.score > 0.5:
                ids[distances.argmin()].append(box.id)
    steps = [a == b for track in ids.values() for a, b in pairwise(track)]
    print(len(steps), np.mean(steps))
    assert len(steps) > 50
    assert np.mean(steps) > 0.97
