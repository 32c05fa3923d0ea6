"""The BEVDet4D node: camera and TF topics in, boxes out."""

import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

from rclpy.clock import Clock
from rclpy.node import Node

from bev_perception.bevdet.detections import Detections
from bev_perception.bevdet.detector import Detector
from bev_perception.bevdet.settings import NODE_NAME, BevDetSettings
from bev_perception.errors import InputError, PerceptionError
from bev_perception.messages.boxes import (
    DETECTED_OBJECTS,
    DETECTION_ARRAY,
    detected_objects,
    detection_array,
)
from bev_perception.ros.diagnostics import Diagnostics
from bev_perception.ros.markers import marker_array
from bev_perception.ros.message_types import message_class, new_message
from bev_perception.ros.parameters import declare_settings
from bev_perception.ros.process import forward_logging
from bev_perception.ros.rig_subscriptions import RigSubscriptions
from bev_perception.ros.worker import NewestWorker
from bev_perception.sensors.frame import Frame
from bev_perception.sensors.rig import Rig

DEFAULT_TOPICS = tuple(
    f"/cam_{place}/image_raw"
    for place in ("front_left", "front", "front_right", "back_left", "back", "back_right")
)


class BevDetNode(Node):
    def __init__(self) -> None:
        super().__init__(NODE_NAME, automatically_declare_parameters_from_overrides=True)
        forward_logging(self)
        self._settings = settings = declare_settings(
            self, BevDetSettings, image_topics=DEFAULT_TOPICS
        )
        if not settings.model:
            raise PerceptionError("give model:=DIR, the folder that `bev-perception import` made")
        self._rig = Rig(settings.camera_topics(), settings)
        self._detector = Detector.load(settings.model, len(self._rig.topics), settings.engine)

        self._outputs: list[tuple[Any, Callable[[Detections], Any]]] = []
        if find_spec("autoware_perception_msgs"):
            self._advertise(
                "~/objects", DETECTED_OBJECTS, partial(detected_objects, new=new_message)
            )
        else:
            self.get_logger().warning("Install autoware_perception_msgs to get ~/objects")
        self._advertise("~/detections", DETECTION_ARRAY, partial(detection_array, new=new_message))
        self._advertise("~/markers", "visualization_msgs/msg/MarkerArray", marker_array)

        self._diagnostics = Diagnostics(self, self._rig, self._detector.engine.name)
        self._worker = NewestWorker(self._detect)
        self._inputs = RigSubscriptions(self, self._rig, self._submit)
        self.create_timer(1.0, self._check_health, clock=Clock())  # Simulated time may stand still.
        self.get_logger().info(f"Ready for {', '.join(settings.image_topics)}")

    def destroy_node(self) -> None:
        self._worker.stop()
        super().destroy_node()

    def _advertise(self, topic: str, kind: str, convert: Callable[[Detections], Any]) -> None:
        self._outputs.append((self.create_publisher(message_class(kind), topic, 10), convert))

    def _submit(self, frame: Frame) -> None:
        if self._worker.submit(frame):
            self._rig.count_dropped("inference is slower than the cameras")

    def _detect(self, frame: Frame) -> None:
        start = time.perf_counter()
        try:
            detections = self._detector.detect(frame, self._settings.score_threshold)
        except InputError as error:
            self._rig.count_dropped(error)
            return
        for publisher, convert in self._outputs:
            if publisher.get_subscription_count():
                publisher.publish(convert(detections))
        self._diagnostics.count_frame(time.perf_counter() - start)

    def _check_health(self) -> None:
        if self._worker.failure:
            raise self._worker.failure
        self._diagnostics.publish()
