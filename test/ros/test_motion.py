"""A live robot that keeps its TF in a namespace, and its motion on a topic."""

import pytest

from bev_perception.sensors.stamps import stamp_ns
from test.drives import Drive
from test.odometry import as_odometry

live = pytest.importorskip("test.ros.live")


def test_the_node_finds_both(start_node, small_model):
    drive = Drive(sets=2)
    entries = as_odometry(drive.messages(), "/odom")
    messages = [(f"/robot{topic}", message) for _, topic, message in entries]
    node = start_node(
        model=str(small_model()),
        engine="onnxruntime",
        score_threshold=0.05,
        image_topics=[f"/robot{topic}" for topic in drive.image_topics],
        odom_topic="/robot/odom",
    )
    node.connect(messages, lambda topic: live.usual_policy(topic.removeprefix("/robot")))
    node.play(messages, pause=0.05)
    expected = live.expected_boxes(small_model(), drive)[-1]
    objects = node.received["/bevdet4d/objects"]
    node.wait_until(lambda: objects and stamp_ns(objects[-1]) == expected.stamp_ns)
    live.assert_same_boxes(expected, objects[-1])
