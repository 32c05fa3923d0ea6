import sqlite3
import time
import tracemalloc
from contextlib import closing

import numpy as np
import pytest

from bev_perception.bags.reader import Bag
from bev_perception.bags.writer import write_bag
from bev_perception.bevdet.bench.agreement import recovered
from bev_perception.bevdet.detector import Detector
from bev_perception.bevdet.settings import BevDetSettings
from bev_perception.errors import PerceptionError
from bev_perception.recordings.cameras import find_cameras
from bev_perception.recordings.rig import RigRecording
from test.drives import MS, START, Drive, camera_info, compressed_image, raw_image
from test.replaying import replay_boxes


def replay(path, model, engine="onnxruntime", **parameters):
    settings = BevDetSettings(model=str(model), engine=engine, score_threshold=0.05, **parameters)
    with Bag(path) as bag:
        yield from (result.detections for result in replay_boxes(bag, settings))


@pytest.mark.parametrize(("storage", "raw"), [("MCAP", False), ("SQLITE3", True)])
def test_a_bag_gives_the_boxes_of_its_frames(small_model, engine, tmp_path, storage, raw):
    drive, detector = Drive(raw=raw), Detector.load(small_model(), 3, engine)
    results = replay(write_bag(tmp_path / "bag", drive.messages(), storage), small_model(), engine)
    for actual, frame in zip(results, drive.frames(), strict=True):
        expected = detector.detect(frame, 0.05)
        assert (actual.stamp_ns, actual.velocity_known) == (frame.stamp_ns, frame.stamp_ns > START)
        assert len(expected) > 10
        assert recovered(expected.array, actual.array) >= 0.98


def test_a_humble_bag_has_no_message_definitions(small_model, tmp_path):
    path = write_bag(tmp_path / "bag", Drive().messages(), "SQLITE3")
    with closing(sqlite3.connect(path / "bag.db3")) as database, database:
        database.execute("DROP TABLE message_definitions")
        database.execute("UPDATE schema SET schema_version = 3")
    assert len(list(replay(path, small_model()))) == 4


def test_what_was_recorded_once_and_late_still_applies(small_model, tmp_path):
    messages = list(Drive(sets=8).messages())
    once = {
        topic: message for _, topic, message in messages if "info" in topic or "static" in topic
    }
    late = [(START + 4000 * MS, topic, message) for topic, message in once.items()]
    path = write_bag(tmp_path / "bag", [m for m in messages if m[1] not in once] + late)
    assert len(list(replay(path, small_model()))) == 8


def test_one_bad_image_costs_no_frame_and_is_reported(small_model, tmp_path, caplog):
    messages = list(Drive().messages())
    broken = [message for _, topic, message in messages if topic.startswith("/cam1/image")][2]
    broken.data = broken.data[:900]
    results = replay(write_bag(tmp_path / "bag", messages), small_model())
    assert [(result.stamp_ns - START) // MS for result in results] == [0, 500, 1000, 1500]
    assert (
        "/cam1/image_raw/compressed sent an image that is no whole JPEG or PNG (1x)" in caplog.text
    )


def test_a_bag_that_gives_no_frame_says_why(small_model, tmp_path):
    path = write_bag(tmp_path / "bag", Drive().messages())
    with pytest.raises(PerceptionError, match=r"gave no frame:\n.*max_skew"):
        list(replay(path, small_model(), max_skew=0.001))
    with pytest.raises(PerceptionError, match=r"has no /rear.*it has: /cam0/image_raw/compressed"):
        list(replay(path, small_model(), image_topics=["/rear"]))


def test_each_camera_is_found_once(tmp_path):
    pixels = np.zeros((2, 2, 3), np.uint8)
    topics = {
        "/a/camera_info": camera_info(frame="a"),
        "/a/image_raw": raw_image(pixels, "rgb8", frame="a"),
        "/a/image_rect_color/compressed": compressed_image(b"", frame="a"),
        "/b_info": camera_info(frame="b"),
        "/b_image": raw_image(pixels, "rgb8", frame="b"),
        "/b_image/compressed": compressed_image(b"", frame="b"),
        "/depth/camera_info": camera_info(frame="depth"),
        "/depth/image": raw_image(pixels, "16UC1", frame="depth"),
        "/debug/overlay": raw_image(pixels, "rgb8", frame=""),
    }
    path = write_bag(tmp_path / "bag", [(START, *entry) for entry in topics.items()])
    with Bag(path) as bag:
        found = {camera.image: camera.info for camera in find_cameras(bag, BevDetSettings())}
    assert found == {"/a/image_rect_color/compressed": "/a/camera_info", "/b_image": "/b_info"}


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_memory_does_not_grow_with_the_bag(small_model, tmp_path, storage):
    def held(stream):
        """After 25 and after 140 items, once every stage has run as far ahead as it may."""
        tracemalloc.start()
        for index, _ in enumerate(stream):
            if index in (25, 140):
                time.sleep(0.5)
                yield tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()

    path = write_bag(tmp_path / "bag", Drive(150, raw=True).messages(), storage)
    with Bag(path) as bag:  # Replay reads in another process, which is not traced from here.
        for stream in (RigRecording(bag, BevDetSettings()), replay(path, small_model())):
            early, late = held(stream)
            assert late - early < 3 * 320 * 180 * 3  # One set of images.
