"""Odometry as a topic, and TF under a namespace."""

from copy import deepcopy

import numpy as np
import pytest

from bev_perception.bags.reader import Bag
from bev_perception.bags.writer import write_bag
from bev_perception.errors import PerceptionError
from bev_perception.recordings.rig import RigRecording
from bev_perception.sensors.settings import RigSettings
from test.drives import Drive
from test.odometry import as_odometry

DRIVE = Drive(cameras=2, size=(32, 18))


def recorded_poses(path, entries, **settings):
    with Bag(write_bag(path, entries)) as bag:
        return [frame.odom_from_base for frame in RigRecording(bag, RigSettings(**settings))]


def assert_clean(poses):
    np.testing.assert_allclose(poses, [frame.odom_from_base for frame in DRIVE.frames()], atol=1e-6)


def under(namespace, entries):
    return [(time, namespace + topic, message) for time, topic, message in entries]


def parked_robot(namespace):
    entries = [entry for entry in deepcopy(list(DRIVE.messages())) if entry[1].startswith("/tf")]
    for _, _, message in entries:
        for transform in message.transforms:
            transform.transform.translation.x = 3
    return under(namespace, entries)


def test_the_only_odometry_topic_stands_in_for_tf(tmp_path):
    assert_clean(recorded_poses(tmp_path / "bag", as_odometry(DRIVE.messages(), "/wheels/odom")))


def test_tf_is_preferred_to_an_odometry_topic(tmp_path):
    parked = [entry for entry in as_odometry(parked_robot(""), "/odom") if entry[1] == "/odom"]
    assert_clean(recorded_poses(tmp_path / "bag", [*DRIVE.messages(), *parked]))


def test_of_two_odometry_topics_only_a_named_one_is_used(tmp_path, caplog):
    parked = [entry for entry in as_odometry(parked_robot(""), "/b") if entry[1] == "/b"]
    entries = [*as_odometry(DRIVE.messages(), "/a"), *parked]
    assert all(pose is None for pose in recorded_poses(tmp_path / "one", entries))
    assert "set odom_topic" in caplog.text
    assert_clean(recorded_poses(tmp_path / "two", entries, odom_topic="/a"))


@pytest.mark.parametrize("own", ["/one", ""])
def test_another_robots_tf_is_left_out(tmp_path, own):
    entries = [*under(own, DRIVE.messages()), *parked_robot("/two")]
    assert_clean(recorded_poses(tmp_path / "bag", entries))


def test_tf_in_a_foreign_namespace_is_used_only_if_there_is_no_choice(tmp_path):
    entries = [
        (time, "/one" + topic if topic.startswith("/tf") else topic, message)
        for time, topic, message in DRIVE.messages()
    ]
    assert_clean(recorded_poses(tmp_path / "one", entries))
    with pytest.raises(PerceptionError, match="has TF under /one and /two"):
        recorded_poses(tmp_path / "two", [*entries, *parked_robot("/two")])
