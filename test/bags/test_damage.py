"""Neither a topic that is not used nor a bad block costs the rest of a bag."""

import pickle
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from mcap.writer import CompressionType, IndexType
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1

from bev_perception.bags.reader import Bag
from bev_perception.errors import PerceptionError
from bev_perception.messages.typestore import blank, serialised, typestore
from bev_perception.recordings.faults import final_problems
from bev_perception.recordings.rig import RigRecording
from bev_perception.replay.reading import read_batches
from bev_perception.sensors.settings import RigSettings
from test.bags.test_reader import MESSAGES, read, ros1_bag, storage_file

KINDS = {topic: message.__msgtype__ for _, topic, message in MESSAGES}
BLOCK = 1 << 16
STRANGE_SCHEMAS = [
    ("pump/srv/Prime_Event", "ros2msg", b"int8 strokes\n---\nbool done\n"),
    ("pump/msg/State", "unknown", b""),
    ("pump/msg/State", "ros2idl", b"module {"),
    ("pump.State", "protobuf", b"\xff\xfe\x00"),
    (
        "pump/msg/State",
        "ros2msg",
        b"Header header\n" + b"=" * 80 + b"\nMSG: std_msgs/Header\nint8 x",
    ),
]


def mcap(path, strange=None, change=lambda topic, data: data, **options):
    with path.open("wb") as file:
        writer = McapWriter(file, chunk_size=100_000, **options)
        writer.start("ros2")
        channels = {}
        for topic, kind in KINDS.items():
            text = typestore().generate_msgdef(kind, ros_version=2)[0]
            schema = writer.register_schema(kind, "ros2msg", text.encode())
            channels[topic] = writer.register_channel(topic, "cdr", schema)
        for time, topic, message in MESSAGES:
            writer.add_message(channels[topic], time, change(topic, serialised(message)), time)
        if strange:
            schema = writer.register_schema(*strange)
            channel = writer.register_channel("/pump", "cdr", schema, {"offered_qos_profiles": "{"})
            writer.add_message(channel, time, b"?", time)
        writer.finish()
    return path


WRITERS = {
    "plain MCAP": lambda folder: storage_file(folder / "drive"),
    "checksums": lambda folder: mcap(folder / "a.mcap", compression=CompressionType.NONE),
    "zstd": lambda folder: mcap(folder / "a.mcap"),
    "lz4": lambda folder: mcap(folder / "a.mcap", compression=CompressionType.LZ4),
    "no chunks": lambda folder: mcap(folder / "a.mcap", use_chunking=False),
    "no index": lambda folder: mcap(folder / "a.mcap", index_types=IndexType.NONE),
    "SQLite": lambda folder: storage_file(folder / "drive", "SQLITE3"),
    "ROS 1": lambda folder: ros1_bag(folder / "a.bag"),
}


def images(path):
    with Bag(path) as bag:
        topics = bag.topics_of_type("sensor_msgs/msg/CompressedImage")
        found = [(time, topic, m.data.tobytes()) for time, topic, m in bag.timed_messages(topics)]
    return found, " ".join(bag.notes)


def overwrite(file, whole, start, block):
    file.write_bytes(whole[:start] + block + whole[start + len(block) :])


@pytest.mark.parametrize("schema", STRANGE_SCHEMAS)
def test_any_schema_of_an_unused_topic(tmp_path, schema):
    assert read(mcap(tmp_path / "drive.mcap", schema)) == (20, "")
    file = storage_file(tmp_path / "drive", "SQLITE3")
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("INSERT INTO topics VALUES (99, '/pump', ?, 'cdr', '{', 'x')", schema[:1])
        database.execute("INSERT INTO message_definitions VALUES (99, ?, ?, ?, 'x')", schema)
    assert read(file) == (20, "")


def test_a_bad_definition_is_refused_only_when_its_topic_is_read(tmp_path):
    with rosbag1.Writer(tmp_path / "a.bag") as writer:
        writer.write(writer.add_connection("/pump", "a/msg/B", msgdef="? ?", md5sum="0"), 1, b"?")
    with Bag(tmp_path / "a.bag") as bag, pytest.raises(PerceptionError, match=r"/pump.*a/msg/B"):
        list(bag.messages(["/pump"]))


@pytest.mark.parametrize("kind", WRITERS)
def test_a_bad_block_costs_only_its_surroundings(tmp_path, kind):
    file = WRITERS[kind](tmp_path)
    whole = file.read_bytes()
    expected, notes = images(file)
    assert (len(expected), notes) == (sum("Image" in KINDS[m[1]] for m in MESSAGES), "")
    random = np.random.default_rng(0)
    for block in [bytes(BLOCK), b"\xff" * BLOCK, random.bytes(BLOCK)] * 2:
        start = random.integers(2 * BLOCK, len(whole) - 2 * BLOCK) // 4096 * 4096
        overwrite(file, whole, start, block)
        found, notes = images(file)
        # SQLite has no checksum, and nothing follows the last page of a message.
        spoilt = set(found) - set(expected)
        assert len(spoilt) <= (kind == "SQLite")
        assert [m for m in found if m not in spoilt] == [m for m in expected if m in found]
        assert len(found) >= len(expected) - 8
        assert "is damaged" in notes
        assert "cut short" not in notes


@pytest.mark.parametrize("kind", ["plain MCAP", "zstd", "ROS 1"])
def test_damage_in_a_file_that_was_also_cut_short(tmp_path, kind):
    file = WRITERS[kind](tmp_path)
    expected, _ = images(file)
    whole = file.read_bytes()
    cut = whole[: len(whole) * 9 // 10]
    file.write_bytes(cut)
    before, notes = images(file)
    assert "damaged" not in notes
    overwrite(file, cut, len(cut) // 3, bytes(BLOCK))
    found, notes = images(file)
    assert set(found) <= set(expected)
    assert len(found) >= len(before) - 8
    assert "is damaged" in notes
    assert "was cut short" in notes


def test_a_database_that_ends_in_a_black_image_is_whole(tmp_path):
    image = blank("sensor_msgs/msg/Image")
    image.data = np.zeros(100_000, np.uint8)
    file = storage_file(tmp_path / "drive", "SQLITE3", [(1, "/image", image)])
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("INSERT INTO messages SELECT 2, topic_id, 2, data FROM messages")
    assert not any(file.read_bytes()[-4096:])
    with Bag(file) as bag:
        assert [len(message.data) for _, message in bag.messages(["/image"])] == [100_000] * 2
    assert not bag.notes


def test_a_topic_without_a_readable_message_is_refused(tmp_path):
    file = mcap(tmp_path / "a.mcap", change=lambda t, data: data[:9] if t == "/tf_static" else data)
    with pytest.raises(PerceptionError, match="damaged: no message on /tf_static"):
        read(file)


def test_the_reading_process_passes_damage_on(tmp_path):
    file = mcap(tmp_path / "drive.mcap")
    whole = file.read_bytes()
    overwrite(file, whole, len(whole) // 2, bytes(100))
    with Bag(file) as bag:
        copy = pickle.loads(pickle.dumps(RigRecording(bag, RigSettings())))
        *batches, ledger = read_batches(copy, None)
    assert 18 <= len(batches) <= 20
    assert f"{file} is damaged" in " ".join(final_problems(file, ledger))
