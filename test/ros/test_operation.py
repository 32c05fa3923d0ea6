"""The live node's lifecycle, QoS and faults."""

import os
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticStatus
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import DescribeParameters, SetParameters
from rclpy.parameter import Parameter

from bev_perception.bags.writer import write_bag
from bev_perception.bevdet.settings import BevDetSettings
from bev_perception.messages.typestore import blank
from bev_perception.results.boxes.messages import read_detected_objects
from bev_perception.ros.process import CRASHED
from bev_perception.ros.subscription import BEST_EFFORT, LATCHED, RELIABLE
from bev_perception.sensors.stamps import stamp_ns
from test.command import bev_perception
from test.drives import MS, START, Drive
from test.ros.live import assert_same_boxes, expected_boxes

DRIVE = Drive(sets=2)


def entries(drive):
    return [(topic, message) for _, topic, message in drive.messages()]


def settings(small_model, drive=DRIVE, **changes):
    chosen = {"model": str(small_model()), "engine": "onnxruntime", "score_threshold": 0.05}
    return chosen | {"image_topics": drive.image_topics} | changes


def test_lifecycle_and_parameters(start_node, small_model):
    node = start_node(**settings(small_model, model="/absent", autostart=False, score_threshold=1))

    def transition(label):
        node.call("change_state", ChangeState, transition=Transition(label=label))
        return node.call("get_state", GetState).current_state.label

    def refusal(name, value):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return node.call("set_parameters", SetParameters, parameters=parameters).results[0].reason

    node.next_report()
    assert node.status.message == "Waiting to be configured"
    described = node.call(
        "describe_parameters", DescribeParameters, names=[*BevDetSettings.model_fields]
    )
    assert all(each.description for each in described.descriptors)
    assert transition("configure") == "unconfigured"
    node.wait_until(lambda: "/absent is not a model folder" in node.status.message)
    assert not refusal("model", str(small_model()))
    assert transition("configure") == "inactive"
    assert "model cannot change" in refusal("model", "demo")
    assert "score_threshold" in refusal("score_threshold", 2)
    assert not refusal("score_threshold", 0.05)

    # What is sent once, while the node is inactive, must still count.
    messages = entries(DRIVE)
    once = {topic: message for topic, message in messages if "info" in topic or "static" in topic}
    node.connect(once.items(), lambda _: RELIABLE)
    node.play(once.items())
    assert transition("activate") == "active"
    streams = [entry for entry in messages if entry[0] not in once]
    node.connect(streams)
    node.play(streams, 0.03)
    node.wait_for_frames(2)
    assert_same_boxes(
        expected_boxes(small_model(), DRIVE)[-1], node.received["/bevdet4d/objects"][-1]
    )

    labels = "deactivate", "activate", "deactivate", "cleanup", "configure", "activate", "shutdown"
    states = "inactive", "active", "inactive", "unconfigured", "inactive", "active", "finalized"
    assert tuple(map(transition, labels)) == states
    assert node.interrupt() == 0
    assert "Traceback" not in node.log


def test_best_effort_images_latched_info_and_a_topic_of_unexpected_type(start_node, small_model):
    def policy(topic):
        return LATCHED if "info" in topic else RELIABLE if "static" in topic else BEST_EFFORT

    node = start_node(**settings(small_model, autostart=False))
    messages = [
        (topic.replace("cam0/image_raw/compressed", "cam0/image_raw"), m)
        for topic, m in entries(DRIVE)
    ]
    infos = {topic: message for topic, message in messages if "info" in topic}
    node.advertise(infos.items(), policy)
    node.play(infos.items())
    for label in ("configure", "activate"):
        node.call("change_state", ChangeState, transition=Transition(label=label))
    streams = [entry for entry in messages if entry[0] not in infos]
    node.connect(streams, policy)
    node.play(streams, 0.03)
    node.wait_for_frames(2)
    assert_same_boxes(
        expected_boxes(small_model(), DRIVE)[-1], node.received["/bevdet4d/objects"][-1]
    )


def test_a_camera_outside_the_models_range_is_an_error_and_the_others_go_on(start_node):
    drive = Drive(sets=3)
    node, messages = start_node(model="demo", image_topics=drive.image_topics), entries(drive)
    messages[0][1].transforms[1].transform.translation.z = 6.0
    node.connect(messages)
    node.play(messages, 0.02)
    node.wait_until(lambda: node.received["/bevdet4d/objects"])
    node.wait_until(lambda: "/cam1/image_raw: the camera is 6.00 m above" in node.status.message)
    assert node.status.level == DiagnosticStatus.ERROR


def test_a_dead_camera_is_named_and_taken_back_and_a_flood_is_counted(start_node, small_model):
    drive = Drive(sets=120, period=100 * MS)
    node = start_node(**settings(small_model, drive))
    messages = entries(drive)
    node.connect(messages)
    node.play(messages[:1])
    objects, sweeps = (
        node.received["/bevdet4d/objects"],
        np.split(np.arange(1, len(messages)), drive.sets),
    )
    for index, sweep in enumerate(sweeps[:30]):
        node.play(
            messages[i] for i in sweep if not (5 <= index < 20 and "cam1/image" in messages[i][0])
        )
        due = START + (index - (index in (5, 6))) * drive.period
        node.wait_until(lambda due=due: objects and stamp_ns(objects[-1]) >= due)
        if index == 19:
            node.wait_until(lambda: "/cam1/image_raw sent no image" in node.status.message)
            assert_same_boxes(
                expected_boxes(small_model(), drive, 20, dead=range(5, 20))[-1], objects[-1]
            )
    assert_same_boxes(expected_boxes(small_model(), drive, 30, dead=range(5, 20))[-1], objects[-1])

    for sweep in sweeps[30:]:
        node.play(messages[i] for i in sweep)
        node.spin(0.004)
    node.wait_until(lambda: stamp_ns(objects[-1]) == START + 119 * drive.period)
    node.next_report()
    counts = node.counts()
    assert counts["Set dropped: inference is slower than the cameras"] > 0
    assert counts["sets_published"] + counts["sets_dropped"] == counts["sets_received"]
    assert any(box.velocity for message in objects for box in read_detected_objects(message))


def test_the_doctor_writes_parameters_for_a_live_rig(start_node, tmp_path):
    remaps = [word for topic in ("tf", "tf_static") for word in ("-r", f"{topic}:=/{topic}")]
    simulator = start_node(*remaps, script="simulator", rate=2.0, cameras=2)
    mounts = simulator.listen("/tf", "tf2_msgs/msg/TFMessage")
    simulator.wait_until(lambda: mounts)
    result = bev_perception(
        "doctor", "--live", "--seconds", 3, "--model", "demo", "-o", tmp_path / "rig.yaml"
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "ok   /demo/cam_1/image_raw/compressed: 640x360 at 2.0 Hz" in result.stdout
    node = start_node("--params-file", tmp_path / "rig.yaml")
    objects = node.received["/bevdet4d/objects"]
    node.wait_until(
        lambda: objects and any(box.velocity for box in read_detected_objects(objects[-1]))
    )


def test_a_cuda_error_is_reported_and_ends_the_process(start_node, small_model, engine):
    script = Path(__file__).with_name("failing_node.py")
    node = start_node(script=script, **settings(small_model, engine=engine))
    node.connect(entries(DRIVE))
    node.play(entries(DRIVE)[:10])
    node.wait_for_frames(1)
    for entry in entries(DRIVE)[10:]:
        node.publish(*entry)
    assert node.process.wait(30) == CRASHED, node.log
    assert "CUDA failed with CUDA_ERROR_ASSERT" in node.log
    assert "Traceback" not in node.log
    node.wait_until(lambda: "CUDA failed" in node.status.message, alive=False)


@pytest.mark.parametrize("autostart", [True, False])
def test_a_gpu_that_fails_at_the_start_ends_the_process(start_node, small_model, autostart):
    pytest.importorskip("cuda.bindings")
    script = Path(__file__).with_name("broken_driver_node.py")
    node = start_node(script=script, **settings(small_model, engine="auto", autostart=autostart))
    if not autostart:
        node.call("get_state", GetState)
        client = node.peer.create_client(ChangeState, "/bevdet4d/change_state")
        node.wait_until(client.service_is_ready)
        node.next_report()
        client.call_async(ChangeState.Request(transition=Transition(label="configure")))
    assert node.process.wait(30) == CRASHED, node.log
    assert "CUDA failed with CUDA_ERROR_UNKNOWN" in node.log


@pytest.mark.gpu
@pytest.mark.parametrize("policy", [BEST_EFFORT, RELIABLE], ids=["best effort", "reliable"])
def test_six_raw_full_size_streams_at_30_hz_lose_nothing(start_node, gpu, policy):
    from test.ros.streams import publish_steadily

    drive = Drive(sets=600, period=33_333_333, cameras=6, size=(1600, 900), raw=True)
    node = start_node(
        model=os.environ.get("BEV_STREAM_MODEL", "demo"),
        engine="torch",
        image_topics=drive.image_topics,
    )
    hertz = publish_steadily(node, drive, policy)
    node.next_report()
    node.next_report()
    print(f"{hertz:.2f} Hz", node.values(), [node.values(1 + c)["received"] for c in range(6)])
    assert [node.values(1 + camera)["received"] for camera in range(6)] == [str(drive.sets)] * 6
    assert node.results_heard == drive.sets


def test_the_player_plays_a_bag_from_an_offset_on_simulated_time(start_node, small_model, tmp_path):
    drive = Drive(sets=6)
    command = START + 1500 * MS, "/cmd_vel", blank("geometry_msgs/msg/Twist")
    bag = write_bag(tmp_path / "bag", sorted([*drive.messages(), command], key=lambda e: e[0]))
    node = start_node(**settings(small_model, drive, use_sim_time=True))
    commands = node.listen("/cmd_vel", "geometry_msgs/msg/Twist")
    objects = node.received["/bevdet4d/objects"]
    # The player waits for the node, and knows nothing of this listener.
    node.wait_until(lambda: node.peer.count_publishers("/bevdet4d/objects"))
    node.next_report()
    player = start_node(script="player", bag=str(bag), start_offset=0.9, rate=0.6)
    node.wait_until(lambda: player.process.poll() is not None)
    assert (player.process.returncode, commands) == (0, []), player.log
    assert [(stamp_ns(each) - START) // MS for each in objects] == [1000, 1500, 2000, 2500]
    assert_same_boxes(expected_boxes(small_model(), drive)[-1], objects[-1])
    assert 0 <= float(node.values()["result_age_ms"]) < 2000
