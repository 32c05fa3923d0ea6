import numpy as np
import pytest

from bev_perception.messages.sensors import tf, transform
from bev_perception.sensors.assembly.rig import RigAssembler
from bev_perception.sensors.settings import RigSettings
from bev_perception.sensors.transforms import level_pose
from test.drives import MS, START, Drive, odom_from_base

DRIVE = Drive(sets=25, period=100 * MS)


def give(rig, topic, message):
    if topic.startswith("/tf"):
        rig.add_transforms(message, static=topic == "/tf_static")
    else:
        (rig.add_info if "info" in topic else rig.add_image)(int(topic[4]), message)


def feed(messages, **parameters):
    """The frames, each with the time at which it was ready, and the rig."""
    settings = RigSettings(image_topics=DRIVE.image_topics, **parameters)
    rig, frames = RigAssembler(settings.camera_topics(), settings), []
    for time, topic, message in messages:
        give(rig, topic, message)
        frames += [(time, frame) for frame in rig.frames()]
    return frames + [(None, frame) for frame in rig.finish()], rig


def assert_same(frames, expected, tolerance=1e-6):
    for (_, frame), wanted in zip(frames, expected, strict=True):
        assert (frame.stamp_ns, frame.frame_id) == (wanted.stamp_ns, "base_link")
        np.testing.assert_allclose(frame.odom_from_base, wanted.odom_from_base, 0, tolerance)
        for view, wanted_view in zip(frame.views, wanted.views, strict=True):
            assert view.image.data == wanted_view.image.data
            np.testing.assert_allclose(
                view.base_from_camera, wanted_view.base_from_camera, 0, tolerance
            )


@pytest.mark.parametrize(("period", "sizes"), [(100 * MS, [1, 2] * 4), (30 * MS, [])])
def test_a_staggered_set_is_previewed_as_it_will_be(period, sizes):
    settings = RigSettings(image_topics=DRIVE.image_topics)
    rig, previews, frames = RigAssembler(settings.camera_topics(), settings, live=True), [], {}
    for _, topic, message in Drive(sets=5, period=period).messages():
        give(rig, topic, message)
        frames |= {frame.stamp_ns: frame for frame in rig.frames()}
        previews += filter(None, [rig.preview()])
    assert ([len(preview.present) for preview in previews], len(frames)) == (sizes, 5)
    for preview in previews:
        for camera, view in preview.present.items():
            final = frames[preview.stamp_ns].views[camera]
            assert view.image is final.image
            assert (view.base_from_camera == final.base_from_camera).all()


def problems(rig):
    return rig.ledger.snapshot()[1]


def without(topic):
    return [entry for entry in DRIVE.messages() if entry[1] != topic]


def test_each_camera_has_its_own_ego_pose_and_no_frame_waits_longer_than_needed():
    frames, rig = feed(DRIVE.messages())
    assert_same(frames, DRIVE.frames())
    assert {time - frame.stamp_ns for time, frame in frames} == {21 * MS}
    assert not problems(rig)


def test_slow_and_late_poses_are_waited_for():
    stamps = range(START - 30 * MS, START + 2700 * MS, 200 * MS)
    poses = [
        (t + 150 * MS, "/tf", tf(transform(t, "odom", "base_link", odom_from_base(t))))
        for t in stamps
    ]
    frames, _ = feed(sorted(without("/tf") + poses, key=lambda entry: entry[0]))
    assert_same(frames, DRIVE.frames(), tolerance=0.01)


def test_late_calibration_and_mountings_are_waited_for():
    late = [
        (max(t, START + 450 * MS) if "static" in topic or "info" in topic else t, topic, m)
        for t, topic, m in DRIVE.messages()
    ]
    assert_same(feed(sorted(late, key=lambda entry: entry[0]))[0], DRIVE.frames())


def test_without_odometry_frames_come_promptly_and_have_no_pose():
    frames, rig = feed(without("/tf"))
    assert [frame.odom_from_base for _, frame in frames] == [None] * DRIVE.sets
    assert frames[-1][0] - frames[-1][1].stamp_ns == 18 * MS
    [(problem, count)] = problems(rig).items()
    assert ("no odometry" in problem, count) == (True, DRIVE.sets)


def test_a_rig_that_stands_still_needs_no_odometry():
    frames, _ = feed(without("/tf"), odom_frame="base_link")
    np.testing.assert_array_equal([f.odom_from_base for _, f in frames], [np.eye(4)] * DRIVE.sets)


def test_repeated_images_are_used_once_and_counted():
    doubled = [entry for entry in DRIVE.messages() for _ in range(1 + ("cam1/image" in entry[1]))]
    frames, rig = feed(doubled)
    assert_same(frames, DRIVE.frames())
    problem = "Image unused: /cam1/image_raw repeated a stamp or came too late"
    assert problems(rig) == {problem: DRIVE.sets}


def test_a_looped_bag_starts_again():
    assert_same(feed([*DRIVE.messages()] * 2)[0], [*DRIVE.frames()] * 2)


@pytest.mark.parametrize(
    ("messages", "cause", "refused"),
    [
        (without("/tf_static"), "does not connect 'optical0', 'optical1', 'optical2'", {0, 1, 2}),
        (without("/cam1/camera_info"), "no CameraInfo has come on /cam1/camera_info", {1}),
        (
            [
                (0, "/tf_static", tf(*next(DRIVE.messages())[2].transforms[:2])),
                (
                    0,
                    "/tf_static",
                    tf(transform(0, "base_link", "optical2", level_pose(0, [1, 0, 1]))),
                ),
                *without("/tf_static"),
            ],
            "'optical2' points up",
            {2},
        ),
    ],
)
def test_every_refused_image_is_counted_with_its_cause(messages, cause, refused):
    frames, rig = feed(messages)
    [count] = [count for problem, count in problems(rig).items() if cause in problem]
    assert count == len(refused) * DRIVE.sets
    assert len(frames) + rig.ledger.snapshot()[0].dropped == DRIVE.sets
    assert all(frame.present.keys() == {0, 1, 2} - refused for _, frame in frames)
    # Only the first sets wait for the fault to mend.
    assert all(time - frame.stamp_ns <= 21 * MS for time, frame in frames[12:])
