"""Each camera counts once, and images of labels or depth do not count."""

import cv2
import numpy as np
import pytest

from bev_perception.errors import SetupError
from bev_perception.messages.sensors import compressed_image, raw_image
from bev_perception.recordings.streams import one_stream_a_camera
from bev_perception.sensors.decoding.encodings import image_from_message
from bev_perception.sensors.topics import CameraTopics


def view(seed):
    """Return a picture with the sky and the ground that all cameras of a rig see."""
    things = np.random.default_rng(seed).integers(0, 50, (9, 16, 3), np.uint8)
    pixels = cv2.resize(things, (160, 90), interpolation=cv2.INTER_LINEAR)
    pixels[:45] += 200
    return pixels


def image(frame, pixels=None, encoding="rgb8"):
    return raw_image(0, frame, view(0) if pixels is None else pixels, encoding)


def compressed(frame, format_name):
    message = compressed_image(0, frame, b"not decoded")
    message.format = format_name
    return message


def chosen(firsts):
    streams = {CameraTopics(topic, ""): first for topic, first in firsts.items()}
    return [camera.image for camera in one_stream_a_camera(streams)]


def test_other_transports_are_not_further_cameras():
    firsts = {
        "/a/image/zstd": compressed("", "zstd"),
        "/a/image/ffmpeg": compressed("", "h264"),
        "/a/image/compressed": compressed("", "jpeg"),
        "/b/image/zstd": compressed("", "zstd"),
        "/b/image/foxglove": compressed("", "h265"),
    }
    assert chosen(firsts) == ["/a/image/compressed", "/b/image/foxglove"]


def test_a_camera_that_has_only_zstd_is_refused_and_not_overlooked():
    zstd = compressed("a", "zstd")
    assert chosen({"/a/image/zstd": zstd, "/b/image": image("b")}) == ["/a/image/zstd", "/b/image"]
    with pytest.raises(SetupError, match="zstd transport"):
        image_from_message(zstd, "/a/image/zstd")


def test_the_streams_of_one_camera_give_way_to_the_rectified_colour():
    firsts = {
        "/zed/left_gray/image_rect_gray": image("left", view(0)[..., 1].copy(), "mono8"),
        "/zed/left_raw/image_raw_color": image("left", view(1)),
        "/zed/rgb/image_rect_color": image("left"),
        "/zed/left/image_rect_color": image("left"),
        "/zed/right/image_rect_color": image("right"),
    }
    assert chosen(firsts) == ["/zed/rgb/image_rect_color", "/zed/right/image_rect_color"]


@pytest.mark.parametrize("brightness", [0, 0.02, 1])
def test_cameras_that_only_share_a_frame_stay_apart(brightness):
    pictures = [(brightness * view(seed)).astype(np.uint8) for seed in range(6)]
    firsts = {f"/cam{n}/image": image("camera", pixels) for n, pixels in enumerate(pictures)}
    assert chosen(firsts) == list(firsts)


def test_labels_and_measurements_are_left_out_by_name_encoding_or_palette():
    palette = np.uint8([(128, 64, 128), (0, 0, 142), (220, 20, 60)])
    labels = palette[np.arange(160) // 60][None].repeat(90, axis=0)
    cameras = {
        "/front/image": image("front"),
        "/depth_camera/image_raw": image("gazebo"),
        "/depth/color/image_raw": image("device"),
        "/segway/image": image("segway"),
        "/night/image": image("night", labels // 100),
    }
    others = {
        "/semantic_segmentation_front/image": image("semantic"),
        "/front/depth/image_color": image("depth"),
        "/front/ids": image("ids", encoding="32SC1"),
        "/sensor7/image": image("sensor7", labels),
    }
    assert chosen(others | cameras) == list(cameras)


def test_a_word_in_the_name_of_every_camera_leaves_none_out():
    firsts = {"/mask_robot/a/image": image("a"), "/mask_robot/b/image": image("b")}
    assert chosen(firsts) == list(firsts)
