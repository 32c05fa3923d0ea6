"""The live node under seeded faults. BEV_SOAK_SETS sets the length."""

import os
from collections import Counter
from dataclasses import replace

import numpy as np

from bev_perception.benchmark.stand_ins import base_from_camera
from bev_perception.messages.sensors import tf, transform
from bev_perception.sensors.assembly.rig import RigAssembler
from bev_perception.sensors.settings import RigSettings
from bev_perception.sensors.stamps import SECOND, stamp_ns, stamped
from bev_perception.sensors.transforms import level_pose
from test.drives import MS, START, Drive, camera_info, compressed_image, odom_from_base
from test.encoders import ENCODERS, LENSES
from test.sensors.assembly.test_rig import give

SETS = int(os.environ.get("BEV_SOAK_SETS", "800"))
DRIVE = Drive(sets=5, period=100 * MS)
PICTURES = [[view.image for view in frame.views] for frame in DRIVE.frames()][:2]
"""Two sets that take turns, so that no camera is frozen."""
ENCODED = [
    [encode(pictures[0].decoded().pixels) for encode in ENCODERS.values()] for pictures in PICTURES
]
FAULTS = [
    "death",
    "rubbish",
    "wrong size",
    "encodings",
    "repeats",
    "overtaking",
    "uncalibrated",
    "new lens",
    "NaN poses",
    "no poses",
    "pose jump",
    "rewind",
    "gap",
    "flood",
    "not optical",
    "stray poses",
    "two mountings",
    "shared frame",
    "two cameras",
    "no stamps",
    "other clock",
    "frozen camera",
    "frozen poses",
]
CAUSES = [
    "conflicting transforms",
    "shares the optical frame",
    "several cameras",
    "frozen or blank",
    "odometry is frozen",
]


class Stream:
    def __init__(self, node):
        self.node, self.random, self.index, self.shift = node, np.random.default_rng(4), 0, 0.0
        self.mounts = next(DRIVE.messages())[2]

    def episode(self, fault, shortest=1):
        """Some sets with one fault, and some without."""
        camera, held = int(self.random.integers(DRIVE.cameras)), []
        self.index += {"rewind": -40, "gap": 30}.get(fault, 0)
        self.shift += 25 * (fault == "pose jump")
        if fault == "not optical":
            self.node.publish(
                "/tf_static", tf(transform(0, "base_link", f"optical{camera}", np.eye(4)))
            )
        self.onset = START + self.index * DRIVE.period
        if fault == "two mountings":
            mount = base_from_camera(camera, DRIVE.cameras)
            rivals = [level_pose(yaw) @ mount for yaw in (0.1, 0.2)]
            links = [transform(self.onset, "base_link", f"optical{camera}", m) for m in rivals]
            self.node.publish("/tf_static", tf(*links))
        for _ in range(self.random.integers(shortest, 22)):
            messages = list(self.sweep(fault, camera))
            if fault == "overtaking":
                late = [entry for entry in messages if f"cam{camera}/image" in entry[0]]
                messages, held = (
                    [e for e in messages if e[0] != late[0][0]] + (late + held) * bool(held),
                    late * (not held),
                )
            self.send(messages, 0.002 if fault == "flood" else 0.025)
        self.node.publish("/tf_static", self.mounts)
        for _ in range(self.random.integers(3, 12)):
            self.send(self.sweep(None, camera), 0.025)

    def send(self, messages, pause):
        self.node.play(messages)
        self.node.spin(pause)
        self.index += 1

    def sweep(self, fault, victim):
        for camera in range(DRIVE.cameras):
            stamp, frame = START + self.index * DRIVE.period + camera * 8 * MS, f"optical{camera}"
            own = fault if camera == victim else None
            turn = 0 if own == "frozen camera" else self.index % 2
            picture = PICTURES[turn][camera]
            if own == "shared frame" or (own == "two cameras" and turn):
                frame = f"optical{(camera + 1) % DRIVE.cameras}"
            changes = {
                "uncalibrated": {"k": np.zeros(9), "p": np.zeros(12)},
                "wrong size": {"width": 400},
                "new lens": LENSES[1] | {"d": LENSES[1]["d"] * self.random.random()},
            }
            yield f"/cam{camera}/camera_info", camera_info(stamp, frame, **changes.get(own, {}))
            image = compressed_image(self.random.bytes(99) if own == "rubbish" else picture.data)
            if camera == 0:  # The others stay compressed.
                raw = [each for each in ENCODED[turn] if hasattr(each, "encoding")]
                image = raw[self.random.integers(len(raw)) if fault == "encodings" else 0]
                image = replace(image, data=image.data[:99]) if own == "rubbish" else image
            claimed = {"no stamps": 0, "other clock": stamp + 3600 * SECOND}.get(own, stamp)
            image = stamped(replace(image, header=camera_info().header), claimed, frame)
            for _ in range({"death": 0, "repeats": 2}.get(own, 1)):
                yield DRIVE.image_topics[camera] + "/compressed" * bool(camera), image
            offset = level_pose(0, [np.nan if fault == "NaN poses" else self.shift, 0, 0])
            pose = odom_from_base(self.onset if fault == "frozen poses" else stamp)
            pose[:3, 3] += offset[:3, 3]
            if fault != "no poses":
                yield "/tf", tf(transform(stamp, "odom", "base_link", pose))
            if own == "stray poses":
                stray = int(self.random.choice([0, stamp - 2 * SECOND, stamp + 3600 * SECOND]))
                yield "/tf", tf(transform(stray, "odom", "base_link", pose))


class Direct:
    """Takes a node's place, and loses no message however busy the machine is."""

    def __init__(self):
        settings = RigSettings(image_topics=DRIVE.image_topics)
        self.rig = RigAssembler(settings.camera_topics(), settings, live=True)

    def publish(self, topic, message):
        give(self.rig, topic, message)
        for frame in self.rig.frames():
            self.rig.ledger.publish_set(frame.present)
            self.last_frame = frame

    def play(self, messages):
        for entry in messages:
            self.publish(*entry)

    def spin(self, seconds):
        pass


def test_the_faults_are_named_and_each_passes():
    node = Direct()
    stream = Stream(node)
    node.publish("/tf_static", stream.mounts)
    for fault in FAULTS:
        stream.episode(fault, shortest=8)
        stream.episode(None, shortest=15)
        assert all(node.last_frame.views), fault
        assert node.last_frame.odom_from_base is not None, fault
    sets, problems = node.rig.ledger.snapshot()
    print(sets, *problems.items(), sep="\n")
    assert [cause for cause in CAUSES if not any(cause in key for key in problems)] == []
    assert sets.waiting == 0


def test_soak(start_node, small_model, engine):
    from test.ros.live import assert_same_boxes, expected_boxes

    node = start_node(
        model=str(small_model()),
        engine=engine,
        score_threshold=0.05,
        image_topics=DRIVE.image_topics,
    )
    stream, faults = Stream(node), Counter()
    node.connect([("/tf_static", stream.mounts), *stream.sweep(None, 0)])
    node.publish("/tf_static", stream.mounts)
    node.keep_only_the_last_results()

    def settled_kb():
        for _ in range(15):
            stream.send(stream.sweep(None, 0), 0.05)
        return node.resident_kb()

    while node.counts()["sets_received"] < SETS // 10 or not faults:
        for fault in FAULTS:
            stream.episode(fault)
            faults[fault] += 1
    warm = settled_kb()
    while node.counts()["sets_received"] < SETS:
        stream.episode(fault := str(stream.random.choice(FAULTS)))
        faults[fault] += 1
    growth = settled_kb() / warm - 1

    # After all that, a clean drive gives the boxes that a fresh detector gives.
    clean = Drive(sets=4)
    node.spin(0.5)
    for _, topic, message in clean.messages():
        if "cam0/image" in topic:
            pixels = next(
                f
                for f in clean.frames()
                if f.stamp_ns <= stamp_ns(message) < f.stamp_ns + clean.period
            )
            raw = ENCODERS["rgb8"](pixels.views[0].image.decoded().pixels)
            topic, message = clean.image_topics[0], replace(raw, header=message.header)
        node.play([(topic, message)], 0.02)
    node.wait_until(lambda: stamp_ns(node.last_result) == START + 3 * clean.period)
    assert_same_boxes(expected_boxes(small_model(), clean)[-1], node.last_result)

    node.next_report()
    counts = node.counts()
    print(f"{warm} kB, then {growth:+.2%}", dict(faults), *counts.items(), sep="\n")
    reasons = sum(count for key, count in counts.items() if key.startswith("Set dropped"))
    assert counts["sets_published"] + reasons == counts["sets_received"] >= SETS
    assert counts["sets_published"] == node.results_heard
    assert growth < 0.02
    assert node.interrupt() == 0
    assert "Traceback" not in node.log
