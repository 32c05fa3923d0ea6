from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bev_perception.results.boxes.detections import Box, Detections
from bev_perception.sensors.frame import Frame
from bev_perception.sensors.transforms import inverse
from bev_perception.tracking.tracker import Tracker
from test.drives import MS, START, UTM_FROM_START, odom_from_base
from test.ops.running import randoms


def ids(tracker, ms, objects, velocity_known=True):
    """`objects` are labels, places at the start, and velocities."""
    stamp = START + ms * MS
    boxes = [
        Box(label, 1, [*np.add(place, np.multiply(velocity, ms / 1000)), 0], [1] * 3, 0, velocity)
        for label, place, velocity in objects
    ]
    base_from_start = inverse(odom_from_base(stamp)) @ UTM_FROM_START
    found = Detections.of(stamp, "", ["car", "cone"], boxes).seen_from("", base_from_start)
    frame = Frame(stamp, "", [], odom_from_base(stamp))
    return tracker.identify(replace(found, velocity_known=velocity_known), frame).ids.tolist()


@given(randoms, st.sampled_from([33, 100, 500]))
def test_fast_objects_keep_their_ids_through_a_missed_frame(random, period):
    objects = [
        ("car", random.uniform(-40, 40, 2), [*random.uniform(-25, 25, 2)]) for _ in range(30)
    ]
    tracker = Tracker()
    first = ids(tracker, 0, objects, velocity_known=False)
    for step in range(1, 8):
        shown = [i for i in random.permutation(30) if i % 8 != step or step == 1]
        assert ids(tracker, step * period, [objects[i] for i in shown]) == [first[i] for i in shown]


def test_an_id_stays_with_its_class_and_is_never_used_again():
    tracker, car, cone = Tracker(), ("car", [5, 0], [0, 0]), ("cone", [5, 0], [0, 0])
    steps = (0, [car]), (100, [cone]), (200, []), (300, [cone, car]), (2000, [car]), (0, [car])
    assert [ids(tracker, *step) for step in steps] == [[1], [2], [], [2, 1], [3], [4]]
