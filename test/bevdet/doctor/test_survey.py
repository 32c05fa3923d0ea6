"""What the survey of a rig says of its calibration."""

from dataclasses import replace

from bev_perception.bags.reader import Bag
from bev_perception.bags.writer import write_bag
from bev_perception.bevdet.doctor.survey import RigSurvey
from bev_perception.bevdet.settings import BevDetSettings
from bev_perception.recordings.rig import RigRecording
from test.drives import Drive


def test_only_the_camera_with_oblong_pixels_is_warned_of(tmp_path):
    stretches = {"/cam0/camera_info": 1.02, "/cam1/camera_info": 0.9}

    def stretched(topic, message):
        if topic not in stretches:
            return message
        return replace(message, k=message.k * [1, 1, 1, 1, stretches[topic], 1, 1, 1, 1])

    messages = [(time, topic, stretched(topic, each)) for time, topic, each in Drive().messages()]
    settings = BevDetSettings()
    with Bag(write_bag(tmp_path / "bag", messages)) as bag:
        findings = list(RigSurvey(RigRecording(bag, settings), settings, None).findings())
    [warning] = [finding for finding in findings if finding.level != "ok"]
    assert warning.subject == "/cam1/camera_info"
    assert "not square" in warning.text
