import json
from pathlib import Path

import numpy as np
import pytest

from bev_perception.ops.bev.decode import BOX
from bev_perception.results.boxes.detections import Detections
from bev_perception.results.boxes.messages import detected_objects, marker_array
from bev_perception.ros.message_types import new_message
from test.box_lines import CLASSES

pytest.importorskip("rclpy")

BOXES = np.array(
    [
        ((1, 2, 0.5), (4, 2, 1.5), np.pi / 2, (1, 5), 0.75, 8),
        ((0, 0, 0), (1, 1, 1), 0, (0, 0), 0.5, 9),
    ],
    BOX,
)


def detections(velocity_known=True):
    return Detections(3_000_000_004, "base_link", CLASSES, BOXES, velocity_known)


def test_autoware_gets_the_twist_in_the_objects_own_axes():
    pytest.importorskip("autoware_perception_msgs")
    walker, cone = detected_objects(detections(), new_message).objects
    linear, size = walker.kinematics.twist_with_covariance.twist.linear, walker.shape.dimensions
    assert (linear.x, linear.y) == pytest.approx((5, -1), abs=1e-6)
    assert (size.x, size.y, size.z, walker.existence_probability) == (4, 2, 1.5, 0.75)
    assert walker.kinematics.pose_with_covariance.pose.position.z == 0.5
    assert (walker.classification[0].label, cone.classification[0].label) == (7, 0)
    assert (cone.kinematics.has_twist, walker.kinematics.orientation_availability) == (True, 2)
    assert not detected_objects(detections(False), new_message).objects[0].kinematics.has_twist


def test_markers_replace_the_last_ones_and_show_only_known_motion():
    clear, cube, arrow, cone = marker_array(detections(), new_message).markers
    assert (clear.action, cube.ns, cone.ns) == (clear.DELETEALL, "pedestrian", "traffic_cone")
    assert (arrow.pose.position, arrow.pose.orientation.w) == (cube.pose.position, 1)
    assert (arrow.points[1].x, arrow.points[1].y, cube.header.stamp.nanosec) == (1, 5, 4)
    assert len(marker_array(detections(False), new_message).markers) == 3


@pytest.mark.parametrize(
    ("kind", "digest"),
    [
        ("tf2_msgs/msg/TFMessage", "e369d0f05a23ae52"),
        ("vision_msgs/msg/Detection3DArray", "793f5eab9595ac1c"),
        ("autoware_perception_msgs/msg/DetectedObjects", "2facd6b15786cbd1"),
    ],
)
def test_the_messages_tested_are_those_of_upstream(kind, digest):
    package, _, name = kind.split("/")
    module = pytest.importorskip(package)
    prefix = next(p for p in Path(module.__file__).parents if (p / "share").is_dir())
    description = prefix / "share" / package / "msg" / f"{name}.json"
    if not description.exists():
        pytest.skip("this ROS has no type hashes")
    hashes = {
        h["type_name"]: h["hash_string"] for h in json.loads(description.read_text())["type_hashes"]
    }
    assert hashes[kind].startswith(f"RIHS01_{digest}")
