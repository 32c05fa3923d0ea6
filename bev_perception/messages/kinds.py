"""Names that are needed with rclpy and without it."""

from collections.abc import Callable
from typing import Any

TF = "tf2_msgs/msg/TFMessage"
New = Callable[[str], Any]
"""Makes an empty message from its type's name: `blank`, or the same for rclpy."""
