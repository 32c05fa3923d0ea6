"""One transform with a wrong stamp costs nothing, and a true restart is still followed."""

import pytest

from bev_perception.messages.sensors import transform
from bev_perception.sensors.tf.transform_tree import TransformTree
from bev_perception.sensors.transforms import level_pose
from test.drives import MS, START


def add(tree, stamp, x):
    tree.add(transform(stamp, "odom", "base", level_pose(0, [x, 0, 0])), static=False)


@pytest.mark.parametrize("stray", [0, START - 9000 * MS, START + 500 * MS, START + 10**8 * MS])
def test_a_stray_stamp_changes_no_pose(stray):
    tree = TransformTree()
    for ms in range(0, 4000, 100):
        add(tree, START + ms * MS, ms)
        if ms in (2500, 2600):
            add(tree, stray, -1)
        for asked in range(0, ms, 250):
            assert tree.lookup("odom", "base", START + asked * MS)[0, 3] == pytest.approx(asked)


def test_a_restart_keeps_its_first_pose():
    tree = TransformTree()
    for ms in range(0, 3000, 100):
        add(tree, START + ms * MS, ms)
    add(tree, START, 7)
    add(tree, START + 100 * MS, 9)
    assert tree.lookup("odom", "base", START + 50 * MS)[0, 3] == 8
