from itertools import chain, takewhile

import numpy as np
import pytest

from bev_perception.bags.reader import Bag
from bev_perception.bags.writer import write_bag
from bev_perception.bevdet.bench.agreement import recovered
from bev_perception.bevdet.settings import BevDetSettings
from bev_perception.results.boxes.detections import Detections
from bev_perception.results.boxes.messages import read_detected_objects
from bev_perception.ros.dds import CONFIG
from bev_perception.sensors.stamps import stamp_ns
from bev_perception.simulation.driving.drive import Drive as SimulatedDrive
from bev_perception.simulation.driving.settings import DriveSettings
from test.drives import MS, Drive
from test.reference import each_case
from test.replaying import replay_boxes


def assert_live_equals_replay(start_node, path, **parameters):
    with Bag(path) as bag:
        replay = replay_boxes(bag, BevDetSettings(**parameters))
        expected, messages = (
            [result.detections for result in replay],
            list(bag.messages(bag.topics)),
        )
        images = bag.topics_of_type("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
    # Only on the CPU does a batch of one round exactly as a larger one does.
    parameters["head_start"] = parameters["engine"] == "onnxruntime"
    node = start_node(image_topics=[t.removesuffix("/compressed") for t in images], **parameters)
    node.connect(messages)
    for topic, message in messages:
        if topic in images:  # In step with the node, so that even a slow machine drops nothing.
            node.wait_for_frames(sum(e.stamp_ns < stamp_ns(message) - 200 * MS for e in expected))
        node.publish(topic, message)
    node.wait_for_frames(len(expected))

    live = zip(
        node.received["/bevdet4d/detections"], node.received["/bevdet4d/objects"], strict=True
    )
    for frame, (array, objects) in zip(expected, live, strict=True):
        assert (stamp_ns(array), array.header.frame_id) == (frame.stamp_ns, frame.frame_id)
        assert len(frame) > 10
        for box, detection, detected in zip(frame, array.detections, objects.objects, strict=True):
            assert detection.id == str(box.id)
            assert_same_box(box, detection, detected.kinematics)
    assert node.interrupt() == 0
    assert "Traceback" not in node.log


def assert_same_box(box, detection, kinematics):
    hypothesis, pose, size = (
        detection.results[0].hypothesis,
        detection.bbox.center,
        detection.bbox.size,
    )
    yaw, linear = (
        2 * np.arctan2(pose.orientation.z, pose.orientation.w),
        kinematics.twist_with_covariance.twist.linear,
    )
    velocity = complex(linear.x, linear.y) * np.exp(1j * yaw)
    assert (hypothesis.class_id, kinematics.has_twist) == (box.label, box.velocity is not None)
    position = pose.position.x, pose.position.y, pose.position.z
    np.testing.assert_allclose(
        [hypothesis.score, *position, size.x, size.y, size.z, yaw, velocity.real, velocity.imag],
        [box.score, *box.center, *box.size, box.yaw, *(box.velocity or [0, 0])],
        atol=1e-5,
    )


@pytest.mark.parametrize("raw", [False, True])
def test_live_equals_replay(start_node, small_model, engine, tmp_path, raw):
    path = write_bag(tmp_path / "bag", Drive(raw=raw).messages())
    parameters = {"model": str(small_model()), "engine": engine, "score_threshold": 0.05}
    assert_live_equals_replay(start_node, path, **parameters)


@pytest.mark.slow
@each_case("bags")
def test_live_equals_replay_on_real_images(start_node, case, engine, seeded_model):
    parameters = {"model": str(seeded_model(case)), "engine": engine, "score_threshold": 0.1}
    assert_live_equals_replay(start_node, case.bag, **parameters)


def test_bursts_of_six_full_size_raw_images_arrive(start_node, small_model):
    drive = Drive(sets=5, cameras=6, size=(1600, 900), raw=True)
    node = start_node(
        model=str(small_model()), engine="onnxruntime", image_topics=drive.image_topics
    )
    messages = [(topic, message) for _, topic, message in drive.messages()]
    node.connect(messages)
    for index, entry in enumerate(messages):
        node.publish(*entry)
        if index % 18 == 0:
            node.wait_for_frames(index // 18)
    assert len(node.received["/bevdet4d/detections"]) == drive.sets


def test_diagnostics_say_what_is_missing_and_what_was_dropped(start_node, small_model):
    drive = Drive(sets=2)
    node = start_node(model=str(small_model()), image_topics=drive.image_topics, use_sim_time=True)
    messages = [(topic, message) for _, topic, message in drive.messages()]
    node.connect(messages)
    assert node.status.message.startswith("Waiting for /cam0/image_raw, /cam1/image_raw")
    messages[2][1].data = messages[2][1].data[:700]
    for index, entry in enumerate(messages):
        node.publish(*entry)
        if index == 9:
            node.wait_until(
                lambda: "/cam2/image_raw sent an image that is no" in node.status.message
            )
    node.wait_until(lambda: node.counts()["frames"] == 2)
    assert [n for key, n in node.counts().items() if key.startswith("Image unused")] == [1]
    assert [node.values(camera)["dropped"] for camera in (1, 2, 3)] == ["0", "0", "1"]
    assert {"rate_hz", "age_ms", "received"} < node.values(1).keys()
    values = node.values()
    assert (values["tf"], values["skew_ms"]) == ("base_link moves in odom", "16.00")
    assert values["history"] == "2 frames, velocities unknown"
    assert 0 < float(values["processing_ms"]) <= float(values["latency_ms"])
    node.wait_until(lambda: "/cam0/image_raw has gone silent" in node.status.message)


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({}, "give model:=DIR"),
        ({"model": "/absent"}, "/absent is not a model folder"),
        (
            {"model": "m", "score_treshold": 0.5},
            "score_treshold: unknown name (did you mean score_threshold?)",
        ),
        ({"model": "m", "image_topics": ["/cam-1"]}, "'/cam-1' is no ROS topic name"),
        ({"model": "m", "max_skew": -1}, "max_skew"),
    ],
)
def test_bad_parameters_end_the_node_with_their_name(start_node, parameters, cause):
    node = start_node(**parameters)
    assert node.process.wait(60) == 1
    assert cause in node.log
    assert "Traceback" not in node.log


def test_the_live_demo_equals_its_replay_and_keeps_to_its_namespace(start_node, tmp_path):
    from bev_perception.ros.subscription import LATCHED, qos

    demo = ("--params-file", CONFIG / "demo.yaml", "-r", "__ns:=/demo")
    demo += tuple(word for t in ("tf", "tf_static", "diagnostics") for word in ("-r", f"/{t}:={t}"))
    node = start_node(*demo)
    simulator = start_node(*demo, "-p", "rate:=2", script="simulator")
    found = node.listen("/demo/bevdet4d/objects")
    mounts = node.listen("/demo/tf_static", "tf2_msgs/msg/TFMessage", qos(LATCHED))
    node.wait_until(lambda: mounts and found and found[-1].objects[0].kinematics.has_twist)
    live, start = found[-1], stamp_ns(mounts[0].transforms[0])
    assert not node.received["/diagnostics"]
    topics = node.peer.get_publisher_names_and_types_by_node("simulator", "/demo")
    assert {t for t, _ in topics if not t.startswith("/demo/")} <= {"/rosout", "/parameter_events"}
    assert simulator.interrupt() == node.interrupt() == 0

    drive = SimulatedDrive(DriveSettings(seconds=30, rate=2), start)
    sweeps = takewhile(lambda sweep: sweep[0][0] <= stamp_ns(live), drive)
    with Bag(write_bag(tmp_path / "bag", chain.from_iterable(sweeps))) as bag:
        *_, replayed = replay_boxes(bag, BevDetSettings(model="demo"))
    expected = replayed.detections
    actual = Detections.of(
        stamp_ns(live), "base_link", expected.classes, read_detected_objects(live)
    )
    known = expected.array[expected.array["label"] != expected.classes.index("traffic_cone")]
    assert (actual.stamp_ns, len(live.objects)) == (expected.stamp_ns, len(expected))
    assert len(known) > 5
    assert recovered(known, actual.array) == 1  # Autoware has no label for cones.
