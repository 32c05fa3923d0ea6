"""Sensors that fail while still sending are left out by name, and healthy ones never are."""

from dataclasses import replace

import numpy as np
import pytest

from bev_perception.errors import PerceptionError
from bev_perception.messages.sensors import tf, transform
from bev_perception.recordings.faults import refuse_misconfigured
from bev_perception.sensors.assembly.rig import RigAssembler
from bev_perception.sensors.settings import RigSettings
from bev_perception.sensors.stamps import SECOND, stamp_ns, stamped
from bev_perception.sensors.transforms import level_pose
from test.drives import MS, START, Drive
from test.sensors.assembly.test_rig import give, problems

SETS = 20
WHOLE, WITHOUT_ONE = {0, 1, 2}, {0, 2}


def run(edit, raw=False, receiver_offset=0, period=100 * MS, delay=0, **parameters):
    """The frames and the rig of a drive whose messages pass through `edit`."""
    drive = Drive(SETS, period, raw=raw)
    settings = RigSettings(image_topics=drive.image_topics, **parameters)
    rig, frames = RigAssembler(settings.camera_topics(), settings, live=True), []
    for time, topic, original in drive.messages():
        message = edit(topic, original, (time - START) // drive.period) or original
        if "image" in topic:
            received = time + receiver_offset + delay * topic.startswith("/cam1")
            rig.note_lead(int(topic[4]), stamp_ns(message) - received)
        give(rig, topic, message)
        for frame in rig.frames():
            rig.ledger.publish_set(frame.present)
            frames.append(frame)
    assert rig.ledger.cameras[1].received == SETS
    return frames, rig


def cameras(frames):
    return [set(frame.present) for frame in frames]


def assert_refused(rig, cause):
    with pytest.raises(PerceptionError, match=cause):
        refuse_misconfigured("bag", rig.ledger)


def driving(metres_at):
    """An edit that puts the vehicle where a function of the seconds says."""

    def edit(topic, message, _):
        if topic != "/tf":
            return None
        stamp = stamp_ns(message.transforms[0])
        pose = level_pose(0, [metres_at((stamp - START) / SECOND), 0, 0])
        return tf(transform(stamp, "odom", "base_link", pose))

    return edit


def repeating(prefix, sweeps):
    """An edit that repeats the picture before these sweeps on the topics with this prefix."""
    last = {}

    def edit(topic, message, sweep):
        if topic.startswith(prefix) and "image" in topic:
            message.data = last[topic] = last[topic] if sweep in sweeps else message.data

    return edit


def both(first, second):
    return lambda *entry: first(*entry) or second(*entry)


def test_cameras_that_share_a_frame_are_refused():
    def edit(topic, message, _):
        if topic.startswith("/cam1"):
            message.header.frame_id = "optical0"

    frames, rig = run(edit)
    assert cameras(frames) == [{2}] * SETS
    assert_refused(rig, "shares the optical frame 'optical0'")


def test_several_cameras_on_one_topic_are_refused():
    def edit(topic, message, sweep):
        if topic.startswith("/cam1/image"):
            message.header.frame_id = ["left", "right"][sweep % 2]

    frames, rig = run(edit)
    assert cameras(frames[2:]) == [WITHOUT_ONE] * (SETS - 2)
    assert_refused(rig, "several cameras, in the frames 'left', 'right'")


def test_a_camera_may_be_renamed():
    def edit(topic, message, sweep):
        if topic.startswith("/cam1/image") and sweep > 4:
            message.header.frame_id = "renamed"

    assert cameras(run(edit)[0]) == [WHOLE] * SETS


@pytest.mark.parametrize(
    ("clock", "cause"),
    [
        (lambda _: 0, "/cam1/image_raw has the stamp 0 s"),
        (lambda stamp: stamp + 200 * MS, "/cam1/image_raw are ahead"),
        (lambda stamp: stamp + 37 * SECOND, "/cam1/image_raw are ahead"),
        (lambda stamp: stamp - START + SECOND, "/cam1/image_raw are far behind"),
    ],
)
def test_a_camera_without_the_rigs_time_is_refused(clock, cause):
    def edit(topic, message, _):
        if topic.startswith("/cam1/image"):
            stamped(message, clock(stamp_ns(message)), "optical1")

    frames, rig = run(edit)
    assert cameras(frames) == [WITHOUT_ONE] * SETS
    assert_refused(rig, cause)


def shifted(ms):
    def edit(topic, message, _):
        if topic.startswith("/cam1/image"):
            stamped(message, stamp_ns(message) + ms * MS, "optical1")

    return edit


@pytest.mark.parametrize(("ms", "receiver_offset"), [(-200, 0), (-200, 10**15), (200, 10**15)])
def test_a_stamp_that_is_far_from_its_set_is_refused(ms, receiver_offset):
    frames, rig = run(shifted(ms), period=500 * MS, receiver_offset=receiver_offset)
    assert cameras(frames) == [WITHOUT_ONE] * SETS
    assert_refused(rig, "/cam1/image_raw come with .* synchronise its clock")


@pytest.mark.parametrize(("ms", "delay_ms"), [(0, 200), (-200, -200), (-200, -150)])
def test_a_late_camera_or_one_out_of_phase_is_used(ms, delay_ms):
    frames, _ = run(shifted(ms), period=500 * MS, delay=delay_ms * MS)
    assert cameras(frames) == [WHOLE] * SETS


@pytest.mark.parametrize("offset_ms", [-(10**9), -300, -105, 0, 900, 10**9])
def test_the_receivers_own_clock_does_not_matter(offset_ms):
    frames, rig = run(lambda *_: None, receiver_offset=offset_ms * MS)
    assert (cameras(frames), problems(rig)) == ([WHOLE] * SETS, {})


@pytest.mark.parametrize("raw", [False, True])
def test_a_frozen_camera_is_left_out_until_it_thaws(raw):
    frames, rig = run(repeating("/cam1", range(5, 12)), raw)
    assert cameras(frames) == [WHOLE] * 5 + [WITHOUT_ONE] * 7 + [WHOLE] * 8
    [(problem, count)] = problems(rig).items()
    assert ("/cam1/image_raw is frozen or blank" in problem, count) == (True, 7)


def test_a_rig_that_freezes_gives_no_frames():
    frames, rig = run(repeating("/cam", range(5, 12)))
    assert (len(frames), rig.ledger.sets().dropped) == (SETS - 7, 7)


def test_a_dark_picture_with_one_changing_pixel_is_not_frozen():
    def edit(topic, message, sweep):
        if topic.startswith("/cam1/image"):
            data = np.zeros_like(message.data)
            data[4] = sweep
            return replace(message, data=data)
        return None

    assert cameras(run(edit, raw=True)[0]) == [WHOLE] * SETS


@pytest.mark.parametrize(
    "edit",
    [
        both(repeating("/cam1", range(1, SETS)), driving(lambda _: 0)),
        both(repeating("/cam", range(6, SETS)), driving(lambda s: 8 * min(s, 0.5))),
        driving(lambda s: -5 * max(1 - s, 0) ** 2),
        driving(lambda s: 1.5 * min(s, 1)),
        driving(lambda s: 0.25 * (s > 1)),
        driving(lambda s: 0.3 * int(10 * s + 0.5)),
    ],
    ids=["parked", "paused", "emergency stop", "small robot", "corrected at rest", "slow source"],
)
def test_a_vehicle_at_rest_is_no_fault(edit):
    frames, rig = run(edit)
    assert cameras(frames) == [WHOLE] * SETS
    assert all(frame.odom_from_base is not None for frame in frames)
    assert not any("frozen" in problem for problem in problems(rig))


def test_frozen_odometry_is_withheld_until_it_moves_again():
    edit = driving(lambda s: 5 * (min(s, 0.5) + max(s - 1.45, 0)))
    frames, rig = run(edit)
    known = [frame.odom_from_base is not None for frame in frames]
    assert known == [True] * 7 + [False] * 8 + [True] * 5
    assert frames[15].odometry_since_ns >= frames[14].stamp_ns
    assert any("the odometry is frozen" in problem for problem in problems(rig))
    assert len(run(edit, output_frame="odom")[0]) == SETS - 8
