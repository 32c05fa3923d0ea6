"""Whether a camera's images count as rectified."""

from dataclasses import replace

import numpy as np
import pytest

from bev_perception.bags.reader import Bag
from bev_perception.bags.writer import write_bag
from bev_perception.errors import PerceptionError
from bev_perception.recordings.rig import RigRecording
from bev_perception.sensors.rgbd_settings import RgbdSettings
from bev_perception.sensors.settings import RigSettings
from bev_perception.sensors.topics import CameraTopics
from bev_perception.validation import validated
from test.drives import Drive


@pytest.mark.parametrize(
    ("topic", "rectified"),
    [
        ("/camera/infra1/image_rect_raw", True),
        ("/camera/image_rect/ffmpeg", True),
        ("/camera/imageRectified", True),
        ("/camera/image_undistorted/compressed", True),
        ("/zed/rgb/color/rect/image", True),
        ("/camera/left_rect", True),
        ("/zed/rgb/color/raw/image", False),
        ("/camera/image_rectangle", False),
        ("/camera/image_not_rectified", False),
        ("/camera/image_unrectified", False),
        ("/rect_cam/image_color", False),
        ("/rectory/image", False),
    ],
)
def test_names(topic, rectified):
    assert CameraTopics(topic, "").rectified == rectified


@pytest.mark.parametrize(
    ("stated", "expected"),
    [("auto", [True, False]), (True, [True] * 2), (False, [False] * 2), ([0, 1], [False, True])],
)
def test_the_user_overrules_the_names(stated, expected):
    settings = RigSettings(image_topics=["/a/image_rect", "/b/image_raw"], rectified=stated)
    assert [camera.rectified for camera in settings.camera_topics()] == expected


def test_the_user_overrules_the_name_of_the_colour():
    settings = RgbdSettings(image_topic="/image_raw", depth_topic="/depth", rectified=True)
    assert settings.camera_topics()[0].rectified


def test_a_list_needs_one_for_each_camera():
    with pytest.raises(PerceptionError, match=r"rectified: .*one for each"):
        validated(RigSettings, {"rectified": [True]}, "parameters")


def test_the_statement_holds_for_cameras_that_replay_finds(tmp_path):
    messages = [
        (time, topic, replace(message, d=np.full(5, 0.01)) if "info" in topic else message)
        for time, topic, message in Drive(sets=1).messages()
    ]
    with Bag(write_bag(tmp_path / "bag", messages)) as bag:
        assert RigRecording(bag, RigSettings()).first_whole().views[0].projection.lens
        recording = RigRecording(bag, RigSettings(rectified=True))
        assert not recording.first_whole().views[0].projection.lens
        assert recording.parameters()["rectified"] == [True] * 3
