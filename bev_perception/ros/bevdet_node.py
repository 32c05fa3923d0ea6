"""The BEVDet4D node: camera and TF topics in, boxes out."""

import logging
from collections.abc import Collection, Sequence
from functools import partial
from importlib.util import find_spec

from bev_perception.bevdet.detector import Detector
from bev_perception.bevdet.pipeline import Pipeline
from bev_perception.bevdet.settings import NODE_NAME, BevDetSettings
from bev_perception.messages.kinds import DETECTION_ARRAY
from bev_perception.messages.markers import MARKER_ARRAY
from bev_perception.results.boxes.detections import Detections
from bev_perception.results.boxes.messages import (
    DETECTED_OBJECTS,
    detected_objects,
    detection_array,
    marker_array,
)
from bev_perception.ros.lifecycle import ManagedNode
from bev_perception.ros.pipeline_runner import PipelineRunner
from bev_perception.sensors.assembly.rig import RigAssembler
from bev_perception.sensors.frame import Frame

logger = logging.getLogger(__name__)
DEFAULT_TOPICS = tuple(
    f"/cam_{place}/image_raw"
    for place in ("front_left", "front", "front_right", "back_left", "back", "back_right")
)


def bevdet_node() -> ManagedNode[BevDetSettings]:
    return ManagedNode(NODE_NAME, BevDetSettings, BevDetJob, image_topics=DEFAULT_TOPICS)


class BevDetJob(PipelineRunner[Frame, Detections]):
    changeable: Collection[str] = "score_threshold", "max_skew"

    def __init__(self, node: ManagedNode[BevDetSettings], settings: BevDetSettings) -> None:
        self._rig = rig = RigAssembler(settings.camera_topics(), settings, live=True)
        detector = Detector.load(
            settings.model, len(rig.topics), settings.engine, head_start=settings.head_start
        )
        self._pipeline = Pipeline(detector, rig.ledger, rig.topics, settings)
        self._history = "empty"
        super().__init__(node, settings, rig, detector.engine.name)
        if find_spec("autoware_perception_msgs"):
            self._advertise("~/objects", DETECTED_OBJECTS, detected_objects)
        else:
            logger.warning("Install autoware_perception_msgs to get ~/objects")
        self._advertise("~/detections", DETECTION_ARRAY, detection_array)
        self._advertise("~/markers", MARKER_ARRAY, marker_array)

    def _process(self, frames: Sequence[Frame]) -> dict[int, Detections]:
        if not (outcome := self._pipeline.process(frames[0], self._settings.score_threshold)):
            return {}
        known = "known" if outcome.detections.velocity_known else "unknown"
        self._history = f"{len(self._pipeline.detector.history)} frames, velocities {known}"
        return {0: outcome.detections}

    def _look_ahead(self) -> None:
        if self._settings.head_start and (preview := self._rig.preview()):
            self._worker.in_spare_time(partial(self._pipeline.begin, preview))

    def _state(self) -> tuple[Sequence[str], dict[str, object]]:
        return [], {"history": self._history, "tf": self._rig.tf_state}
