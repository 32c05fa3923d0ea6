"""Static transforms that contradict each other are refused, and a new calibration is not."""

import pytest

from bev_perception.messages.sensors import transform
from bev_perception.sensors.stamps import SECOND
from bev_perception.sensors.tf.transform_tree import TransformConflictError, TransformTree
from bev_perception.sensors.transforms import level_pose
from test.drives import START


def add(tree, parent, child, x, stamp=START, yaw=0):
    tree.add(transform(stamp, parent, child, level_pose(yaw, [x, 0, 0])), static=True)


@pytest.fixture
def tree():
    tree = TransformTree()
    add(tree, "base", "roof", 1)
    add(tree, "base", "camera", 3)
    return tree


@pytest.mark.parametrize("stamp", [0, START - 60 * SECOND, START])
@pytest.mark.parametrize(("parent", "x", "yaw"), [("base", 4, 0), ("base", 3, 0.1), ("roof", 3, 0)])
def test_a_conflict_is_refused_whichever_comes_last(tree, parent, x, yaw, stamp):
    add(tree, parent, "camera", x, stamp, yaw)
    for _ in range(2):
        with pytest.raises(TransformConflictError, match="conflicting transforms to 'camera'"):
            tree.lookup("base", "camera", START)
        add(tree, "base", "camera", 3, START + 9 * SECOND)
    assert tree.lookup("base", "roof", START)[0, 3] == 1


@pytest.mark.parametrize(("parent", "x"), [("base", 3), ("base", 3.001), ("roof", 2)])
def test_transforms_that_agree_are_no_conflict(tree, parent, x):
    add(tree, parent, "camera", x)
    assert tree.lookup("base", "camera", START)[0, 3] == pytest.approx(3, abs=0.002)


@pytest.mark.parametrize("stamp", [0, START + 5 * SECOND])
def test_a_later_transform_is_a_new_calibration(tree, stamp):
    for seconds in range(5):
        assert tree.lookup("base", "camera", START + seconds * SECOND)[0, 3] == 3
    add(tree, "base", "camera", 4, stamp)
    assert tree.lookup("base", "camera", START + 5 * SECOND)[0, 3] == 4
