"""The names of message types and topics that are needed both with rclpy and without it."""

from collections.abc import Callable
from typing import Any

TF = "tf2_msgs/msg/TFMessage"
ODOMETRY = "nav_msgs/msg/Odometry"
IMAGE = "sensor_msgs/msg/Image"
VIDEOS = "foxglove_msgs/msg/CompressedVideo", "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
DETECTION_ARRAY = "vision_msgs/msg/Detection3DArray"

ATTRIBUTE = "attribute:"
"""This prefix marks a detection's second hypothesis, which names no class."""

TRUTH_NAMESPACE = "/ground_truth"
"""By default, a bag holds its ground truth in this namespace."""

New = Callable[[str], Any]
"""A function that makes an empty message from its type's name, for a bag or for rclpy."""
