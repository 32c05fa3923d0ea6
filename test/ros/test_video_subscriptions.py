"""A live camera that publishes only video is found, and decoded without waiting for more."""

import time

import pytest

from bev_perception.errors import UnavailableError
from bev_perception.ros.message_types import message_class
from bev_perception.sensors.assembly.images import ImageAssembler
from bev_perception.sensors.stamps import stamped
from bev_perception.sensors.topics import CameraTopics
from test.sensors.assembly.test_video import PERIOD, stream

rclpy = pytest.importorskip("rclpy")


def test_a_missing_message_package_is_named_with_its_remedy():
    with pytest.raises(UnavailableError, match=r"apt install ros-\$ROS_DISTRO-absent-msgs"):
        message_class("absent_msgs/msg/Video")


def test_each_packet_of_a_video_beside_the_named_topic_gives_a_frame(ros):
    from rclpy.executors import SingleThreadedExecutor

    from bev_perception.ros.camera_subscriptions import CameraSubscriptions

    node = rclpy.create_node("video_test")
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    stamps = []
    assembler = ImageAssembler([CameraTopics("/front/image", "")])
    inputs = CameraSubscriptions(
        node, assembler, lambda frame, _: stamps.append(frame.stamp_ns), lambda: None
    )

    def spin_until(condition):
        deadline = time.monotonic() + 20
        while not condition():
            assert time.monotonic() < deadline
            executor.spin_once(timeout_sec=0.01)

    try:
        inputs.open_images()
        packet_class = message_class("sensor_msgs/msg/CompressedImage")
        publisher = node.create_publisher(packet_class, "/front/image/h264", 10)
        spin_until(lambda: inputs.tend() or publisher.get_subscription_count())
        for index, data in stream("libx264")[:5]:
            packet = packet_class(format="h264", data=data)
            publisher.publish(stamped(packet, index * PERIOD, "optical"))
            spin_until(lambda index=index: len(stamps) > index)
        assert stamps == [index * PERIOD for index in range(5)]
    finally:
        inputs.close()
        executor.shutdown()
        node.destroy_node()
