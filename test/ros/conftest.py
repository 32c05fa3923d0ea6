import os

import pytest


@pytest.fixture(scope="session")
def ros():
    """rclpy on loopback, in a domain of this process's own, with the shipped DDS profile."""
    rclpy = pytest.importorskip("rclpy")
    from bev_perception.ros.dds import profile_variables

    os.environ.pop("ROS_STATIC_PEERS", None)
    os.environ["ROS_DOMAIN_ID"] = str(20 + os.getpid() % 80)
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    with pytest.MonkeyPatch.context() as patch:  # The node must find the profile by itself.
        for name, value in profile_variables(os.environ).items():
            patch.setenv(name, value)
        rclpy.init()
        peer = rclpy.create_node("peer")
    yield peer
    rclpy.try_shutdown()


@pytest.fixture
def start_node(ros, tmp_path):
    from test.ros.live import LiveNode

    started = []

    def start(*arguments, script="bevdet4d", **parameters):
        started.append(LiveNode(tmp_path, script, arguments, parameters))
        return started[-1]

    yield start
    for node in started:
        node.close()
