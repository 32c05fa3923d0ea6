"""TF as it really comes gives the boxes of clean input, or boxes whose velocity is unknown."""

import numpy as np
import pytest

from bev_perception.errors import PerceptionError
from bev_perception.messages.sensors import tf, transform
from bev_perception.sensors.stamps import SECOND, stamp_ns
from bev_perception.sensors.transforms import BODY_FROM_OPTICAL, inverse, level_pose
from bev_perception.simulation.driving.drive import START_NS
from bev_perception.simulation.driving.settings import DriveSettings
from bev_perception.simulation.driving.world import World
from test.drives import MS, UTM_FROM_START
from test.scenes import CAMERAS, DEFAULTS, assert_equal, assert_near, scene

RIG, IDENTITY = DriveSettings(**DEFAULTS), np.eye(4)


def without(topic, **settings):
    return [entry for entry in scene(**settings) if entry[1] != topic]


def static(*links):
    return [(START_NS, "/tf_static", tf(*(transform(0, *link) for link in links)))]


def mounts(parent="base_link", parent_from_base=IDENTITY):
    return [
        (parent, f"{name}_optical", parent_from_base @ RIG.base_from_camera(camera))
        for camera, name in enumerate(CAMERAS)
    ]


def odometry(change, **settings):
    """The scene with each pose passed through a function that also gets the seconds."""
    world = World(DriveSettings(**DEFAULTS | settings))
    for time, topic, message in scene(**settings):
        if topic == "/tf":
            stamp = stamp_ns(message.transforms[0])
            seconds = (stamp - START_NS) / SECOND
            message = tf(
                transform(
                    stamp, "odom", "base_link", change(world.odom_from_base(seconds), seconds)
                )
            )
        yield time, topic, message


def test_chains_of_frames(clean, replay):
    base_from_roof = level_pose(0.7, [0.3, -0.2, 1.5]) @ BODY_FROM_OPTICAL
    links = ("base_link", "roof", base_from_roof), *mounts("roof", inverse(base_from_roof))
    assert_equal(clean, replay(without("/tf_static") + static(*links)))


@pytest.mark.parametrize("times_ms", [[0], [-200, 300, 800]])
def test_mountings_on_tf(clean, replay, times_ms):
    stamps = [START_NS + ms * MS for ms in times_ms]
    moving = [(t, "/tf", tf(*(transform(t, *link) for link in mounts()))) for t in stamps]
    assert_equal(clean, replay(without("/tf_static") + moving))


def test_poses_that_come_late_and_slowly(clean, replay):
    world, stamps = World(RIG), range(START_NS - 70 * MS, START_NS + SECOND, 200 * MS)
    poses = [
        (
            t + 400 * MS,
            "/tf",
            tf(transform(t, "odom", "base_link", world.odom_from_base((t - START_NS) / SECOND))),
        )
        for t in stamps
    ]
    assert_near(clean[-1], replay(without("/tf") + poses)[-1], 0.02, 0.03)


def test_utm_coordinates_and_an_output_frame(clean, replay):
    assert_equal(clean, replay(odometry(lambda pose, _: UTM_FROM_START @ pose)))
    found = replay(scene() + static(("utm", "odom", UTM_FROM_START)), output_frame="utm")[-1]
    assert (found.frame_id, found.stamp_ns) == ("utm", clean[-1].stamp_ns)
    utm_from_base = UTM_FROM_START @ World(RIG).odom_from_base(0.5)
    turn = complex(*utm_from_base[:2, 0])
    for box, in_base in zip(found, clean[-1], strict=True):
        np.testing.assert_allclose(box.center, (utm_from_base @ [*in_base.center, 1])[:3], 0, 1e-4)
        assert complex(*box.velocity) == pytest.approx(turn * complex(*in_base.velocity), abs=1e-4)
        assert np.exp(1j * box.yaw) == pytest.approx(turn * np.exp(1j * in_base.yaw), abs=1e-4)


@pytest.mark.parametrize("known_from", ["base_footprint", "base_height"])
def test_a_base_link_above_the_ground(clean, replay, known_from):
    ground_from_base = level_pose(0, [0, 0, 1.1])
    entries = [e for e in odometry(lambda pose, _: pose @ ground_from_base) if e[1] != "/tf_static"]
    footprint = [("base_link", "base_footprint", inverse(ground_from_base))]
    links = mounts("base_link", inverse(ground_from_base)) + footprint * (
        known_from == "base_footprint"
    )
    parameters = {"base_height": 1.1} if known_from == "base_height" else {}
    found = replay(entries + static(*links), **parameters)
    assert_equal(clean, [each.seen_from("ground", ground_from_base) for each in found])


def test_without_odometry_velocities_are_unknown(clean, replay, caplog):
    found = replay(without("/tf"))
    assert all(box.velocity is None for result in found for box in result)
    assert "/tf has no odometry for 'base_link'" in caplog.text
    standing = [[box._replace(velocity=[0, 0]) for box in each[-1]] for each in (clean, found)]
    assert_near(*standing, metres=0.4)


@pytest.mark.parametrize(
    ("change", "cause", "known"),
    [
        (lambda pose, s: level_pose(0, [3 * (s > 0.8), 0, 0]) @ pose, "jumped", [0, 1, 0, 0, 1]),
        (lambda pose, s: level_pose(0, [0, 2 * (s > 1.02), 0]) @ pose, "jumped", [0, 1, 0, 0, 1]),
        (
            lambda pose, s: pose @ level_pose(0, [np.nan if s == 1 else 0, 0, 0]),
            "NaN",
            [0, 1, 1, 1, 1],
        ),
    ],
    ids=["jump between sets", "jump between exposures", "NaN"],
)
def test_bad_poses_never_give_a_wrong_velocity(replay, caplog, change, cause, known):
    found, clean = replay(odometry(change, seconds=2.5)), replay(scene(seconds=2.5))
    assert [result.velocity_known for result in found] == known
    assert cause in caplog.text
    for expected, result in zip(clean, found, strict=True):
        if result.velocity_known:
            assert_near(expected, result)


@pytest.mark.parametrize(
    ("links", "parameters", "cause"),
    [
        ([("base_link", "cam_back_optical", level_pose(3))], {}, "'cam_back_optical' points up"),
        ([("elsewhere", "cam_back_optical", IDENTITY)], {}, "does not connect 'cam_back_optical'"),
        ([], {"output_frame": "mapp"}, "output_frame cannot be reached.*'mapp'"),
        ([], {"output_frame": "cam_back_optical"}, "output_frame 'cam_back_optical' is tilted"),
        ([], {"base_frame": "base"}, "does not connect .* to 'base'"),
    ],
)
def test_refusals(replay, links, parameters, cause):
    by_child = {link[1]: link for link in [*mounts(), *links]}
    with pytest.raises(PerceptionError, match=cause):
        replay(without("/tf_static") + static(*by_child.values()), **parameters)
