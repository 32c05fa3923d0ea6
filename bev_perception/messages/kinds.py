"""Names that are needed with rclpy and without it."""

from collections.abc import Callable
from typing import Any

TF, IMAGE = "tf2_msgs/msg/TFMessage", "sensor_msgs/msg/Image"
New = Callable[[str], Any]
"""Makes an empty message from its type's name: `blank`, or the same for rclpy."""
