"""Feeds a rig from live camera and TF topics."""

from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy, qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from tf2_msgs.msg import TFMessage

from bev_perception.sensors.frame import Frame
from bev_perception.sensors.rig import Rig
from bev_perception.sensors.topics import COMPRESSED, is_compressed

# Best effort matches reliable publishers too.
_TF = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)
LATCHED = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class RigSubscriptions:
    def __init__(self, node: Node, rig: Rig, on_frame: Callable[[Frame], None]) -> None:
        self._node, self._rig, self._on_frame = node, rig, on_frame
        self._fallbacks: dict[int, Any] = {}
        self._subscribe(TFMessage, "/tf", partial(rig.add_transforms, static=False), _TF)
        self._subscribe(TFMessage, "/tf_static", partial(rig.add_transforms, static=True), LATCHED)
        for camera, topics in enumerate(rig.topics):
            self._subscribe(CameraInfo, topics.info, partial(rig.add_info, camera))
            add_image = partial(rig.add_image, camera)
            if is_compressed(topics.image):
                self._subscribe(CompressedImage, topics.image, add_image)
            else:
                self._subscribe(Image, topics.image, partial(self._add_raw, camera))
                compressed = node.resolve_topic_name(topics.image) + COMPRESSED
                self._fallbacks[camera] = self._subscribe(CompressedImage, compressed, add_image)

    def _add_raw(self, camera: int, message: Image) -> None:
        # Raw images are coming, so the publisher need not compress them for us.
        if fallback := self._fallbacks.pop(camera, None):
            self._node.destroy_subscription(fallback)
        self._rig.add_image(camera, message)

    def _subscribe(
        self,
        kind: type,
        topic: str,
        add: Callable[[Any], None],
        qos: QoSProfile = qos_profile_sensor_data,
    ) -> Any:
        def receive(message: Any) -> None:
            add(message)
            for frame in self._rig.frames():
                self._on_frame(frame)

        return self._node.create_subscription(kind, topic, receive, qos)
