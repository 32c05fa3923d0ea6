import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation, Slerp

from bev_perception.errors import InputError
from bev_perception.messages.sensors import transform
from bev_perception.sensors.tf.transform_tree import (
    TransformError,
    TransformPendingError,
    TransformTree,
)
from bev_perception.sensors.tf.vehicle_frames import find_base_frame, find_odom_frame
from bev_perception.sensors.transforms import level_pose
from test.drives import MS
from test.ops.running import randoms


def random_pose(random):
    matrix = level_pose(0, random.normal(0, 1e3, 3))
    matrix[:3, :3] = Rotation.from_quat(random.normal(size=4)).as_matrix()
    return matrix


@given(randoms, st.integers(0, 100))
def test_lookup_across_branches_interpolates_as_scipy_does(random, ms):
    early, late, mount, mast = (random_pose(random) for _ in range(4))
    tree = TransformTree()
    tree.add(transform(100 * MS, "odom", "base", late), static=False)
    tree.add(transform(0, "/odom", "/base", early), static=False)
    tree.add(transform(0, "base", "camera", mount), static=True)
    tree.add(transform(0, "odom", "mast", mast), static=True)
    between = early + (late - early) * ms / 100
    rotations = Rotation.from_matrix([early[:3, :3], late[:3, :3]])
    between[:3, :3] = Slerp([0, 100], rotations)(ms).as_matrix()
    expected = np.linalg.inv(mast) @ between @ mount
    np.testing.assert_allclose(tree.lookup("mast", "camera", ms * MS), expected, atol=1e-8)


def test_it_never_extrapolates_or_bridges_a_long_gap():
    tree = TransformTree()
    for ms in (1000, 1100, 5000):
        tree.add(transform(ms * MS, "odom", "base", level_pose(0, [ms, 0, 0])), static=False)
    assert tree.lookup("odom", "base", 1050 * MS)[0, 3] == 1050
    for ms, pending in ((999, False), (3000, False), (5001, True), (7000, False)):
        with pytest.raises(TransformError, match="'odom' to 'base'") as caught:
            tree.lookup("odom", "base", ms * MS)
        assert isinstance(caught.value, TransformPendingError) == pending


def test_loops_and_nan_are_refused():
    tree = TransformTree()
    tree.add(transform(0, "a", "b", np.eye(4)), static=True)
    with pytest.raises(InputError, match="loop"):
        tree.add(transform(0, "b", "a", np.eye(4)), static=True)
    with pytest.raises(InputError, match="NaN"):
        tree.add(transform(0, "a", "b", level_pose(0, [np.nan, 0, 0])), static=True)
    np.testing.assert_array_equal(tree.lookup("a", "b", 0), np.eye(4))


@pytest.mark.parametrize(
    ("links", "expected"),
    [
        ("map~odom odom~base_link base_link-kit kit-left kit-right", ("base_link", "odom")),
        ("map~base_link base_link~left base_link~right", ("base_link", "map")),
        ("world~ego ego-roof roof-left roof-right", ("ego", "world")),
    ],
)
def test_vehicle_frames_are_found(links, expected):
    tree = TransformTree()
    for link in links.split():
        tree.add(transform(0, *link.replace("~", "-").split("-"), np.eye(4)), static="-" in link)
    base = find_base_frame(tree, ["left", "right"])
    assert (base, find_odom_frame(tree, base)) == expected
