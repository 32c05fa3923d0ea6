"""Bags as they really come hold the frames of a clean one."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import is_dataclass

import numpy as np
import pytest
import zstandard
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from bev_perception.bags.reader import Bag
from bev_perception.bags.writer import write_bag
from bev_perception.errors import PerceptionError
from bev_perception.messages.typestore import serialised, typestore
from bev_perception.recordings.rig import RigRecording
from bev_perception.sensors.image import CompressedImage
from bev_perception.sensors.settings import RigSettings
from test.drives import Drive


class IncompressibleDrive(Drive):
    def _image(self, index, camera):
        return CompressedImage(np.random.default_rng([index, camera]).bytes(30_000), self.size)


DRIVE = IncompressibleDrive(sets=20)
MESSAGES, EXPECTED = list(DRIVE.messages()), list(DRIVE.frames())
STORAGES = pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])


def read(path, first=0, start_offset=0):
    """How many frames it holds, each of them right, and its notes."""
    with Bag(path, start_offset) as bag:
        frames = list(RigRecording(bag, RigSettings()))
    for frame, expected in zip(frames, EXPECTED[first:], strict=False):
        assert frame.stamp_ns == expected.stamp_ns
        assert [v.image.data for v in frame.views] == [v.image.data for v in expected.views]
        np.testing.assert_allclose(frame.views[0].intrinsics, expected.views[0].intrinsics)
        if frame is not frames[-1]:  # A cut may have taken its pose.
            np.testing.assert_allclose(frame.odom_from_base, expected.odom_from_base, 0, 1e-6)
    return len(frames), " ".join(bag.notes)


def storage_file(folder, storage="MCAP", messages=MESSAGES):
    return next(write_bag(folder, messages, storage).glob(f"{folder.name}.*"))


def compressed(path, storage, mode):
    writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
    writer.set_compression(rosbag2.CompressionMode[mode], rosbag2.CompressionFormat.ZSTD)
    with writer:
        kinds = {topic: message.__msgtype__ for _, topic, message in MESSAGES}
        connections = {
            t: writer.add_connection(t, kind, typestore=typestore()) for t, kind in kinds.items()
        }
        for time, topic, message in MESSAGES:
            writer.write(connections[topic], time, serialised(message))
    return path


def ros1_bag(path, compression=None):
    store = get_typestore(Stores.ROS1_NOETIC)
    store.register(
        get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage")
    )

    def old(value):
        if isinstance(value, list):
            return list(map(old, value))
        if not is_dataclass(value):
            return value
        names = [name for name, _ in store.fielddefs[value.__msgtype__][1]]
        return store.types[value.__msgtype__](*(old(getattr(value, n.lower(), 0)) for n in names))

    writer = rosbag1.Writer(path)
    if compression:
        writer.set_compression(writer.CompressionFormat[compression])
    with writer:
        kinds = {topic: message.__msgtype__ for _, topic, message in MESSAGES}
        connections = {
            t: writer.add_connection(t.lstrip("/"), kind, typestore=store)
            for t, kind in kinds.items()
        }
        for time, topic, message in MESSAGES:
            writer.write(connections[topic], time, store.serialize_ros1(old(message), kinds[topic]))
    return path


@STORAGES
def test_bare_and_without_metadata(tmp_path, storage):
    file = storage_file(tmp_path / "drive", storage)
    file = file.rename(file.with_stem("why? #1"))
    (file.parent / "metadata.yaml").unlink()
    assert read(file) == read(file.parent) == (20, "")
    (file.parent / "metadata.yaml").touch()
    assert read(file.parent) == (20, "")


@STORAGES
def test_split(tmp_path, storage):
    (folder := tmp_path / "drive").mkdir()
    for part in range(12):
        file = storage_file(
            tmp_path / f"drive_{part}", storage, MESSAGES[16 * part : 16 * part + 16]
        )
        file.rename(folder / file.name)
    assert read(folder) == (20, "")
    names = [f"drive/drive_{part}{file.suffix}" for part in range(13)]
    (folder / "metadata.yaml").write_text(
        f"rosbag2_bagfile_information: {{relative_file_paths: {names}}}"
    )
    shutil.copy(folder / file.name, folder / f"other{file.suffix}")
    assert read(folder) == (20, f"drive_12{file.suffix} is missing from {folder}: using the rest")
    (folder / "metadata.yaml").unlink()
    with pytest.raises(PerceptionError, match="holds 2 recordings"):
        read(folder)


@pytest.mark.parametrize(
    ("storage", "mode"),
    [("MCAP", "FILE"), ("MCAP", "STORAGE"), ("SQLITE3", "FILE"), ("SQLITE3", "MESSAGE")],
)
def test_compressed(tmp_path, storage, mode):
    assert read(compressed(tmp_path / "drive", storage, mode)) == (20, "")
    (tmp_path / "drive/metadata.yaml").unlink()
    assert read(tmp_path / "drive") == (20, "")


@pytest.mark.parametrize("compression", [None, "LZ4"])
def test_ros_1(tmp_path, compression):
    assert read(ros1_bag(tmp_path / "drive.bag", compression)) == (20, "")


def test_what_was_sent_once_before_a_start_offset_applies(tmp_path):
    once = [m for index, m in enumerate(MESSAGES) if "info" not in m[1] or index < 10]
    path = write_bag(tmp_path / "drive", once)
    assert read(path, first=7, start_offset=3.2) == (13, "")
    with pytest.raises(PerceptionError, match=r"lasts 9\.5 s"):
        read(path, start_offset=10)


@pytest.mark.parametrize("kind", ["MCAP", "SQLITE3", "zstd chunks", "zstd file", "ROS 1"])
@pytest.mark.parametrize("tail", [b"", bytes(5000)], ids=["cut", "then zeros"])
def test_cut_short(tmp_path, kind, tail):
    if kind == "ROS 1":
        file = ros1_bag(tmp_path / "drive.bag").rename(tmp_path / "drive.bag.active")
    elif kind == "zstd chunks":
        file = compressed(tmp_path / "drive", "MCAP", "STORAGE") / "drive.mcap"
    else:
        file = storage_file(tmp_path / "drive", kind if kind == "SQLITE3" else "MCAP")
    whole = file.read_bytes()
    if kind == "zstd file":
        file, whole = file.with_suffix(".mcap.zstd"), zstandard.compress(whole)
    file.write_bytes(data := whole[: len(whole) * 60 // 100] + tail)
    frames, notes = read(file)
    assert 9 <= frames <= 12
    assert "was cut short: using what is there" in notes
    assert file.read_bytes() == data


def test_what_sqlite_had_not_yet_merged_is_read(tmp_path):
    whole, early = (storage_file(tmp_path / f"{n}", "SQLITE3", MESSAGES[:n]) for n in (999, 46))
    with closing(sqlite3.connect(early)) as recorder:
        recorder.execute("PRAGMA journal_mode = WAL")
        recorder.execute("ATTACH ? AS whole", [str(whole)])
        recorder.execute("INSERT INTO messages SELECT * FROM whole.messages WHERE id > 46")
        recorder.commit()
        shutil.copytree(early.parent, tmp_path / "at power loss")
    assert read(tmp_path / "at power loss")[0] == 20


def test_an_empty_last_part_costs_nothing(tmp_path):
    storage_file(tmp_path / "drive").with_stem("drive_1").touch()
    assert read(tmp_path / "drive") == (
        20,
        f"{tmp_path}/drive/drive_1.mcap was cut short: using what is there",
    )


def test_the_output_of_nuscenes2mcap_points_to_convert(tmp_path):
    with (tmp_path / "scene.mcap").open("wb") as file:
        writer = McapWriter(file)
        writer.start(profile="", library="nuscenes2mcap")
        schema = writer.register_schema("foxglove.CompressedImage", "protobuf", b"")
        writer.add_message(
            writer.register_channel("/CAM_FRONT/image", "protobuf", schema), 0, b"", 0
        )
        writer.finish()
    with pytest.raises(PerceptionError, match=r"nuscenes2mcap.*bev-perception convert"):
        Bag(tmp_path / "scene.mcap")
