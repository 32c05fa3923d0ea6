"""H.264 and H.265 cameras give each sound picture with its own stamp, and no damaged one."""

import pickle
import threading
from fractions import Fraction
from functools import cache
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest

from bev_perception.messages.typestore import blank
from bev_perception.sensors.assembly.images import ImageAssembler
from bev_perception.sensors.stamps import SECOND, stamped
from bev_perception.sensors.topics import CameraTopics

PERIOD = SECOND // 10
COUNT = 30
KEYFRAME_INTERVAL = 10
ENCODERS = "libx264", "libx265"


@cache
def scene(index):
    coarse = np.random.default_rng(0).integers(40, 215, (6, 24, 3), np.uint8)
    wide = cv2.resize(coarse, (384, 96), interpolation=cv2.INTER_CUBIC)
    return wide[:, 6 * index : 6 * index + 128].copy()


@cache
def stream(encoder, settings="bframes=0"):
    """Return the index of each picture with its packet, in the order of sending."""
    context = av.CodecContext.create(encoder, "w")
    context.width, context.height, context.pix_fmt = 128, 96, "yuv420p"
    context.time_base = Fraction(1, 10)
    common = f"keyint={KEYFRAME_INTERVAL}:scenecut=0:open-gop=0:qp=14"
    quiet = ":log-level=none" if encoder == "libx265" else ""
    context.options = {f"{encoder[3:]}-params": f"{common}{quiet}:{settings}"}
    packets = []
    for index in range(COUNT):
        frame = av.VideoFrame.from_ndarray(scene(index), "rgb24")
        frame.pts = index
        packets += context.encode(frame)
    return [(packet.pts, bytes(packet)) for packet in packets + context.encode(None)]


def message(index, data, codec, form="image"):
    header = stamped(blank("sensor_msgs/msg/CompressedImage"), index * PERIOD, "optical").header
    if form == "foxglove":
        return SimpleNamespace(timestamp=header.stamp, frame_id="optical", data=data, format=codec)
    if form == "ffmpeg":
        return SimpleNamespace(header=header, encoding=codec, pts=index, data=data)
    return SimpleNamespace(header=header, format=codec, data=data)


def shown(packets, codec, form="image"):
    """Return the indices of the pictures that come out, each checked, and the problems."""
    assembler = pickle.loads(pickle.dumps(ImageAssembler([CameraTopics("/video", "")])))
    for index, data in packets:
        assembler.add_image(0, message(index, data, codec, form))
    indices = []
    for frame in assembler.finish():
        indices.append(frame.stamp_ns // PERIOD)
        errors = cv2.absdiff(frame.image.decoded().pixels, scene(indices[-1]))
        assert errors.mean() < 4
        assert errors.max() < 40
        assert frame.frame_id == "optical"
    account = assembler.ledger.cameras[0]
    assert account.received == len(indices) + account.dropped
    return indices, " ".join(assembler.ledger.snapshot()[1])


@pytest.mark.parametrize("form", ["image", "foxglove", "ffmpeg"])
@pytest.mark.parametrize("settings", ["bframes=0", "bframes=3:b-adapt=0"])
@pytest.mark.parametrize("encoder", ENCODERS)
def test_every_picture_comes_with_its_own_stamp(encoder, settings, form):
    assert shown(stream(encoder, settings), encoder, form) == (list(range(COUNT)), "")


@pytest.mark.parametrize("settings", ["cqm=jvt", "cqm4iy=" + ",".join(["9", "20"] * 8), "slices=3"])
def test_other_h264_headers_are_read(settings):
    assert shown(stream("libx264", settings), "h264") == (list(range(COUNT)), "")


@pytest.mark.parametrize("encoder", ENCODERS)
@pytest.mark.parametrize(
    ("first", "last"), [(0, 0), (0, 3), (1, 1), (4, 4), (9, 9), (10, 10), (8, 11), (4, 13)]
)
def test_pictures_resume_at_the_keyframe_after_a_loss(encoder, first, last):
    packets = [packet for packet in stream(encoder) if not first <= packet[0] <= last]
    indices, problems = shown(packets, encoder)
    keyframe = (last // KEYFRAME_INTERVAL + 1) * KEYFRAME_INTERVAL
    assert indices == [*range(first), *range(keyframe, COUNT)]
    assert ("keyframe" in problems) == (keyframe > last + 1)


@pytest.mark.parametrize("encoder", ENCODERS)
def test_no_loss_among_reordered_pictures_gives_a_damaged_one(encoder):
    packets = stream(encoder, "bframes=3:b-adapt=0")
    for lost in range(12):
        indices, _ = shown(packets[:lost] + packets[lost + 1 :], encoder)
        assert indices[-10:] == list(range(20, COUNT))


@pytest.mark.parametrize("settings", ["bframes=0", "bframes=0:slices=3"])
def test_an_h264_packet_that_is_cut_short_gives_no_damaged_picture(settings):
    encoder = "libx264"
    for share in (0, 0.2, 0.4, 0.6, 0.8):
        packets = list(stream(encoder, settings))
        _, data = packets[14]
        packets[14] = 14, data[: int(share * len(data))]
        indices, _ = shown(packets, encoder)
        assert indices == [*range(14), *range(20, COUNT)], share


@pytest.mark.parametrize("encoder", ENCODERS)
def test_a_repeated_packet_costs_no_picture(encoder):
    packets = stream(encoder)
    assert shown(packets[:5] + packets[4:], encoder)[0] == list(range(COUNT))


def test_parameter_sets_may_come_once_in_a_packet_of_their_own():
    start_of_idr = b"\0\0\1\x65"
    packets = [
        (index, data[max(data.find(start_of_idr), 0) :]) for index, data in stream("libx264")
    ]
    parameters = stream("libx264")[0][1].partition(start_of_idr)[0]
    indices, _ = shown([(0, parameters), *packets[:4], *packets[5:]], "h264")
    assert indices == [*range(4), *range(10, COUNT)]


def test_a_camera_that_skips_an_exposure_loses_nothing_else():
    assembler = ImageAssembler([CameraTopics("/video", "")])
    for index, data in stream("libx264"):
        assembler.add_image(0, message(index + (index > 14), data, "h264"))
    assert len(list(assembler.finish())) == COUNT


def test_a_stream_without_idr_pictures_is_joined_once_it_has_refreshed():
    indices, _ = shown(stream("libx264", "bframes=0:intra-refresh=1:ref=1")[3:], "h264")
    assert indices[-5:] == list(range(25, COUNT))


@pytest.mark.parametrize("encoder", ENCODERS)
def test_b_frames_with_the_stamps_of_other_pictures_are_withheld(encoder):
    packets = [data for _, data in stream(encoder, "bframes=3:b-adapt=0")]
    _, problems = shown(enumerate(packets), encoder)
    assert "B-frames" in problems


def test_a_mosaic_in_the_luma_plane_comes_out_in_colour():
    planes = np.full((144, 128), 128, np.uint8)
    planes[:96] = scene(0)[..., 1]
    planes[:96:2, ::2] = scene(0)[::2, ::2, 0]
    planes[1:96:2, 1::2] = scene(0)[1::2, 1::2, 2]
    context = av.CodecContext.create("libx264", "w")
    context.width, context.height, context.pix_fmt = 128, 96, "yuv420p"
    context.options = {"tune": "zerolatency", "qp": "0"}
    [packet] = context.encode(av.VideoFrame.from_ndarray(planes, "yuv420p"))
    encoding = "h264;yuv420p;bayer_rggb8;bayer_rggb8"
    assert shown([(0, bytes(packet))], encoding, "ffmpeg") == ([0], "")


def test_another_codec_is_refused_by_name():
    indices, problems = shown(stream("libx264")[:1], "vp9", "foxglove")
    assert not indices
    assert "'vp9' video: send H.264 or H.265" in problems


def test_a_live_picture_does_not_wait_for_the_next_packet():
    assembler = ImageAssembler([CameraTopics("/video", "")])
    decoded = threading.Event()
    assembler.on_decoded = decoded.set
    assembler.add_image(0, message(*stream("libx264")[0], "h264"))
    assert decoded.wait(10)
    assert [frame.stamp_ns for frame in assembler.frames()] == [0]
