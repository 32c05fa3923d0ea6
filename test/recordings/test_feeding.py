"""A driver may send CameraInfo before it has loaded its calibration."""

from dataclasses import replace

import numpy as np
import pytest

from bev_perception.bags.reader import Bag
from bev_perception.bags.writer import write_bag
from bev_perception.errors import SetupError
from bev_perception.recordings.rig import RigRecording
from bev_perception.sensors.assembly.rig import RigAssembler
from bev_perception.sensors.settings import RigSettings
from bev_perception.sensors.stamps import stamp_ns
from test.drives import START, Drive
from test.sensors.assembly.test_rig import give

DRIVE = Drive(sets=5)


def blank_in(sets):
    """The drive, in which one camera's CameraInfo is all zeros in these sets."""
    for time, topic, message in DRIVE.messages():
        if topic == "/cam1/camera_info" and (stamp_ns(message) - START) // DRIVE.period in sets:
            yield time, topic, replace(message, width=0, height=0, k=np.zeros(9), p=np.zeros(12))
        else:
            yield time, topic, message


def replayed(messages, folder):
    with Bag(write_bag(folder / "bag", messages)) as bag:
        return list(RigRecording(bag, RigSettings()))


def live(messages, _):
    settings = RigSettings(image_topics=DRIVE.image_topics)
    rig, frames = RigAssembler(settings.camera_topics(), settings, live=True), []
    for _, topic, message in messages:
        give(rig, topic, message)
        frames += rig.frames()
    return [*frames, *rig.finish()]


@pytest.mark.parametrize("read", [replayed, live])
def test_blank_messages_cost_nothing_at_the_start_and_their_images_later(read, tmp_path):
    frames = read(blank_in({0, 3}), tmp_path)
    assert [len(frame.present) for frame in frames] == [3, 3, 3, 2, 3]
    expected = next(DRIVE.frames()).views[1].intrinsics
    np.testing.assert_array_equal(frames[0].views[1].intrinsics, expected)


def test_replay_looks_far_ahead_for_a_calibration(tmp_path):
    assert [len(frame.present) for frame in replayed(blank_in(range(4)), tmp_path)] == [3] * 5


def test_a_camera_that_is_never_calibrated_is_refused(tmp_path):
    with pytest.raises(SetupError, match="/cam1/camera_info holds no valid focal length"):
        replayed(blank_in(range(5)), tmp_path)
