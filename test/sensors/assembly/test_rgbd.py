"""Every form of cloud and of depth gives the same frame, and bad ones say what is wrong."""

import struct
from itertools import groupby

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bev_perception.errors import InputError
from bev_perception.pvn3d.bench.table_scene import rendered, standing
from bev_perception.sensors.assembly.rgbd import RgbdAssembler
from bev_perception.sensors.decoding.rvl import decode_rvl
from bev_perception.sensors.depth import depth_from_message
from bev_perception.sensors.rgbd_settings import RgbdSettings
from bev_perception.sensors.transforms import BODY_FROM_OPTICAL, level_pose, moved
from test.ops.running import randoms
from test.pvn3d import scenes
from test.pvn3d.scenes import PCL, cloud_message, compressed_depth, image_message, png
from test.small_models import OBJECTS

FRAME = rendered(standing(OBJECTS), (96, 64))
XYZ, RGB, MILLIMETRES = scenes.cloud_of(FRAME), FRAME.colour.pixels, FRAME.depth.values
KNOWN = MILLIMETRES > 0


def from_cloud(message):
    """The frame, or else the problems."""
    streams = RgbdAssembler(RgbdSettings(cloud_topic="/points").camera_topics(), 0)
    streams.add_image(0, message)
    return next(streams.finish(), None) or "\n".join(streams.ledger.snapshot()[1])


def from_images(messages):
    streams = RgbdAssembler(
        RgbdSettings(image_topic="/rgb/image", depth_topic="/d").camera_topics(), 0.05
    )
    for topic, message in messages:
        add = streams.add_info if topic.endswith("info") else streams.add_image
        add(int(topic.startswith("/depth")), message)
    return list(streams.finish()), "\n".join(streams.ledger.snapshot()[1])


def points(frame):
    """As the estimator will see them, in the frame's own axes."""
    depth, pixels = frame.depth.values, frame.pinhole_pixels
    pixels = np.dstack(np.indices(depth.shape)[::-1]) if pixels is None else pixels
    rays = np.dstack([pixels, np.ones(depth.shape)]) @ np.linalg.inv(frame.intrinsics).T
    turn = np.eye(4) if frame.frame_from_optical is None else frame.frame_from_optical
    return moved(turn, rays * depth[..., None])


@given(
    st.permutations(["x", "y", "z", "intensity", "colour"]),
    st.sampled_from([{"rgb": "f4"}, {"rgba": "u4"}, {"b": "u1", "r": "u1", "g": "u1"}]),
    st.sampled_from(["f4", "f8"]),
    st.integers(0, 5),
    st.integers(0, 9),
    st.sampled_from("<>"),
    st.sampled_from([np.nan, 0, np.inf]),
)
def test_any_layout_of_a_cloud(names, colour, real, gap, padding, order, blank):
    fields, step = {}, 0
    for name in names:
        for field, kind in (colour if name == "colour" else {name: real}).items():
            fields[field], step = (kind, step), step + int(kind[1]) + gap
    xyz = np.where(KNOWN[..., None], XYZ, blank)
    frame = from_cloud(cloud_message(xyz, RGB, 5, fields, step, padding, order))
    assert (frame.stamp_ns, frame.frame_id, frame.pinhole_pixels) == (5, "camera", None)
    np.testing.assert_allclose(frame.intrinsics, FRAME.intrinsics, atol=1e-3)
    np.testing.assert_array_equal(frame.depth.values, xyz[..., 2].astype(real))
    np.testing.assert_array_equal(frame.colour.pixels[..., frame.colour.rgb_channels], RGB)


@pytest.mark.parametrize("turn", [np.eye(4), BODY_FROM_OPTICAL], ids=["optical", "x forward"])
@pytest.mark.parametrize("distortion", [0, 0.8])
def test_every_point_keeps_its_place(turn, distortion):
    xyz = XYZ.copy()
    xyz[..., :2] *= 1 + distortion * np.square(XYZ[..., :2] / XYZ[..., 2:]).sum(2, keepdims=True)
    frame = from_cloud(cloud_message(moved(turn, xyz), RGB))
    np.testing.assert_allclose(points(frame)[KNOWN], moved(turn, xyz)[KNOWN], atol=1e-6)


@pytest.mark.parametrize("xyz", [XYZ * np.nan, XYZ * 0, XYZ[:0], XYZ[:1, :0]], ids=list("nzhw"))
def test_an_empty_cloud_is_a_frame_without_depth(xyz):
    frame = from_cloud(cloud_message(xyz, np.zeros(xyz.shape, np.uint8)))
    assert not (frame.depth.values > 0).any()


def short_cloud():
    message = cloud_message(XYZ, RGB)
    message.data = message.data[:-1]
    return message


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (cloud_message(XYZ.reshape(1, -1, 3), RGB.reshape(1, -1, 3)), "unorganised"),
        (cloud_message(XYZ, RGB, fields={k: PCL[k] for k in "xyz"}), "without colour"),
        (cloud_message(XYZ, RGB, fields={"rgb": PCL["rgb"]}), "lacks x, y and z"),
        (cloud_message(1000 * XYZ, RGB), "send metres"),
        (cloud_message(moved(level_pose(2, (1, 0, -1)), XYZ), RGB), "sensor's own frame"),
        (short_cloud(), "too few bytes"),
    ],
)
def test_a_cloud_at_fault_is_explained(message, cause):
    problems = from_cloud(message)
    assert cause in problems
    assert "/points" in problems


def rvl(values):
    numbers, previous, nibbles = [], 0, []
    runs = [list(run) for _, run in groupby(values.ravel().tolist(), bool)]
    runs = [[]] * bool(runs[0][0]) + runs
    for zeros, measured in zip(runs[::2], [*runs[1::2], []], strict=False):
        numbers += [len(zeros), len(measured)]
        for value in measured:
            change, previous = value - previous, value
            numbers.append(2 * change if change >= 0 else -2 * change - 1)
    for number in numbers:
        while number > 7:
            nibbles.append(8 | number & 7)
            number >>= 3
        nibbles.append(number)
    text = "".join(f"{nibble:x}" for nibble in nibbles) + "0" * (-len(nibbles) % 8)
    words = np.frombuffer(bytes.fromhex(text), ">u4").astype("<u4")
    return struct.pack("<II", *values.shape[::-1]) + words.tobytes()


@given(randoms, st.sampled_from([0, 0.1, 0.9, 1]))
def test_rvl(random, share):
    values = (random.integers(1, 1 << 16, (9, 14)) * (random.random((9, 14)) < share)).astype("u2")
    np.testing.assert_array_equal(decode_rvl(rvl(values)[8:], values.shape), values)
    assert decode_rvl(rvl(values)[8:], (10, 14)) is None
    assert decode_rvl(random.bytes(40), (900, 1400)) is None


METRES = np.where(KNOWN, MILLIMETRES / 1000, np.nan).astype(np.float32)
QUANTISED = 10100, -1009
INVERSE = np.nan_to_num(QUANTISED[0] / METRES + QUANTISED[1]).astype(np.uint16)


@pytest.mark.parametrize(
    "message",
    [
        image_message(MILLIMETRES, "16UC1", padding=6),
        image_message(MILLIMETRES.astype(">u2"), "mono16"),
        image_message(METRES, "32FC1"),
        image_message(METRES.astype(">f4"), "32FC1", padding=3),
        compressed_depth(png(MILLIMETRES), "16UC1; compressedDepth"),
        compressed_depth(rvl(MILLIMETRES), "16UC1; compressedDepth rvl"),
        compressed_depth(png(INVERSE), "32FC1; compressedDepth png", 0, QUANTISED),
        compressed_depth(rvl(INVERSE), "32FC1; compressedDepth rvl", 0, QUANTISED),
    ],
)
def test_every_form_of_depth(message):
    values, units = depth_from_message(message, "/depth").decoded()
    np.testing.assert_array_equal(values > 0, KNOWN)
    np.testing.assert_allclose(values[KNOWN] / units, METRES[KNOWN], atol=2e-4)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (image_message(RGB, "rgb8"), "'rgb8': send 16UC1"),
        (image_message(1000 * METRES, "32FC1"), "send metres"),
        (compressed_depth(png(MILLIMETRES)[:-900], "16UC1; compressedDepth png"), "not whole"),
        (compressed_depth(rvl(MILLIMETRES)[:-8], "16UC1; compressedDepth rvl"), "not whole"),
        (compressed_depth(b"", "16UC1; compressedDepth png"), "no PNG or RVL"),
        (compressed_depth(b"\xff" * 99, "16UC1; compressedDepth rvl"), "8192 pixels"),
        (compressed_depth(png(RGB), "16UC1; compressedDepth png"), "one channel of 16 bits"),
    ],
)
def test_depth_at_fault_is_explained(message, cause):
    with pytest.raises(InputError, match=f"/depth .*{cause}"):
        depth_from_message(message, "/depth").decoded()


def test_colour_and_depth_are_paired_and_a_lost_one_costs_its_frame_alone():
    stamps = [index * 100_000_000 for index in range(1, 8)]
    messages = [each for stamp in stamps for each in scenes.camera_messages(FRAME, stamp, "raw")]
    del messages[11]
    frames, problems = from_images(messages)
    assert [frame.stamp_ns for frame in frames] == stamps[:3] + stamps[4:]
    assert "colour or depth was missing" in problems


@pytest.mark.parametrize(
    ("depth", "cause"),
    [
        (image_message(MILLIMETRES, "16UC1", frame_id="depth"), "in the frame 'depth'"),
        (image_message(cv2.resize(MILLIMETRES, (64, 64)), "16UC1"), "different views"),
    ],
)
def test_depth_that_is_not_aligned_is_refused(depth, cause):
    frames, problems = from_images(
        [*scenes.camera_messages(FRAME, 0, "raw")[:2], ("/depth", depth)]
    )
    assert not frames
    assert cause in problems
