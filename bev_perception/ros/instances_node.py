"""The instances node: images in; each camera's 2D boxes, masks and overlay out."""

from collections.abc import Collection, Sequence

from bev_perception.instances.pipeline import Outcome, Pipeline
from bev_perception.instances.settings import NODE_NAME, InstanceSettings
from bev_perception.results.instances.messages import instance_topics
from bev_perception.ros.lifecycle import ManagedNode
from bev_perception.ros.pipeline_runner import PipelineRunner
from bev_perception.sensors.assembly.images import CameraImage, ImageAssembler
from bev_perception.sensors.topics import camera_names


def instances_node() -> ManagedNode[InstanceSettings]:
    return ManagedNode(
        NODE_NAME, InstanceSettings, InstancesJob, image_topics=["/camera/image_raw"]
    )


class InstancesJob(PipelineRunner[CameraImage, Outcome]):
    """No camera waits for another. Images that wait together are one batch."""

    changeable: Collection[str] = ("score_threshold",)

    def __init__(self, node: ManagedNode[InstanceSettings], settings: InstanceSettings) -> None:
        streams = ImageAssembler(settings.image_topics)
        self._pipeline = Pipeline(settings, streams.ledger)
        detector = self._pipeline.detector
        super().__init__(node, settings, streams, detector.engine.name)
        for camera, name in enumerate(camera_names(settings.image_topics)):
            for output in instance_topics(f"~/{name}", masks=detector.config.has_masks):
                self._advertise(*output, lane=camera)

    def change(self, settings: InstanceSettings) -> None:
        self._settings = settings

    def _lane(self, frame: CameraImage) -> int:
        return frame.camera

    def _process(self, frames: Sequence[CameraImage]) -> dict[int, Outcome]:
        outcomes = self._pipeline.process(frames, self._settings.score_threshold)
        return {outcome.frame.camera: outcome for outcome in outcomes}
