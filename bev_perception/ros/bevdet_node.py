"""The BEVDet4D node: camera and TF topics in, boxes out."""

import logging
import time
from collections.abc import Callable, Collection
from importlib.util import find_spec
from typing import Any

from bev_perception.bevdet.detections import Detections
from bev_perception.bevdet.detector import Detector
from bev_perception.bevdet.pipeline import Pipeline
from bev_perception.bevdet.settings import NODE_NAME, BevDetSettings
from bev_perception.errors import PerceptionError
from bev_perception.messages.boxes import (
    DETECTED_OBJECTS,
    DETECTION_ARRAY,
    New,
    detected_objects,
    detection_array,
)
from bev_perception.messages.markers import MARKER_ARRAY, marker_array
from bev_perception.ros.diagnostics import Diagnostics
from bev_perception.ros.lifecycle import ManagedNode
from bev_perception.ros.message_types import message_class, new_message
from bev_perception.ros.rig_subscriptions import RigSubscriptions
from bev_perception.ros.worker import NewestWorker
from bev_perception.sensors.frame import Frame
from bev_perception.sensors.rig import Rig
from bev_perception.sensors.stamps import SECOND

logger = logging.getLogger(__name__)
DEFAULT_TOPICS = tuple(
    f"/cam_{place}/image_raw"
    for place in ("front_left", "front", "front_right", "back_left", "back", "back_right")
)


def bevdet_node() -> ManagedNode[BevDetSettings]:
    return ManagedNode(NODE_NAME, BevDetSettings, BevDetJob, image_topics=DEFAULT_TOPICS)


class BevDetJob:
    changeable: Collection[str] = "score_threshold", "max_skew"

    def __init__(self, node: ManagedNode[BevDetSettings], settings: BevDetSettings) -> None:
        if not settings.model:
            raise PerceptionError("give model:=DIR, the folder that `bev-perception import` made")
        self._node, self._settings = node, settings
        self._rig = rig = Rig(settings.camera_topics(), settings, live=True)
        detector = Detector.load(settings.model, len(rig.topics), settings.engine)
        self._pipeline = Pipeline(detector, rig.ledger, rig.topics)
        self._diagnostics, self._history = Diagnostics(rig, detector.engine.name), "empty"

        self._outputs: list[tuple[Any, Callable[[Detections, New], Any]]] = []
        if find_spec("autoware_perception_msgs"):
            self._advertise("~/objects", DETECTED_OBJECTS, detected_objects)
        else:
            logger.warning("Install autoware_perception_msgs to get ~/objects")
        self._advertise("~/detections", DETECTION_ARRAY, detection_array)
        self._advertise("~/markers", MARKER_ARRAY, marker_array)
        self._worker = NewestWorker(self._detect, on_failure=node.report_now)
        self._inputs = RigSubscriptions(node, rig, self._submit)

    def change(self, settings: BevDetSettings) -> None:
        self._settings = settings
        self._rig.synchroniser.max_skew = round(settings.max_skew * SECOND)

    def start(self) -> None:
        self._worker.start()
        self._inputs.open_images()
        logger.info("Ready for %s", ", ".join(self._settings.image_topics))

    def stop(self) -> None:
        self._inputs.close_images()
        self._rig.clear("the node was deactivated")
        if self._worker.stop():
            self._rig.ledger.drop_set("the node was deactivated")

    def close(self) -> None:
        self._inputs.close()
        for publisher, _ in self._outputs:
            self._node.destroy_publisher(publisher)

    def health(self) -> list[Any]:
        if self._worker.failure:
            raise self._worker.failure
        self._inputs.tend()
        arrivals, warnings = self._inputs.last_arrivals, self._pipeline.warnings
        return self._diagnostics.statuses(arrivals, warnings, history=self._history)

    def _advertise(self, topic: str, kind: str, convert: Callable[[Detections, New], Any]) -> None:
        self._outputs.append((self._node.create_publisher(message_class(kind), topic, 10), convert))

    def _submit(self, frame: Frame, arrival: float) -> None:
        if self._worker.submit((frame, arrival)):
            self._rig.ledger.drop_set("inference is slower than the cameras")

    def _detect(self, job: tuple[Frame, float]) -> None:
        (frame, arrival), start = job, time.monotonic()
        outcome = self._pipeline.process(frame, self._settings.score_threshold)
        if outcome is None:
            return
        for publisher, convert in self._outputs:
            if publisher.get_subscription_count():
                publisher.publish(convert(outcome.detections, new_message))
        end, age = time.monotonic(), self._node.get_clock().now().nanoseconds - frame.stamp_ns
        self._diagnostics.time_frame(
            processing=end - start, latency=end - arrival, result_age=age / SECOND
        )
        known = "known" if outcome.detections.velocity_known else "unknown"
        self._history = f"{len(self._pipeline.detector.history)} frames, velocities {known}"
