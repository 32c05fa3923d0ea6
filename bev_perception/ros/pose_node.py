"""The PVN3D node: a coloured cloud, or colour and depth, in; 6-DoF poses out."""

from collections.abc import Collection, Sequence

from bev_perception.pvn3d.pipeline import Pipeline, load_estimator
from bev_perception.pvn3d.settings import NODE_NAME, PoseSettings
from bev_perception.results.poses.messages import pose_topics
from bev_perception.results.poses.poses import Poses
from bev_perception.ros.lifecycle import ManagedNode
from bev_perception.ros.pipeline_runner import PipelineRunner
from bev_perception.sensors.assembly.rgbd import RgbdAssembler
from bev_perception.sensors.rgbd import RgbdFrame
from bev_perception.sensors.topics import CameraTopics, Content

DEFAULT_CLOUD = CameraTopics("/camera/points", "", Content.CLOUD)


def pose_node() -> ManagedNode[PoseSettings]:
    return ManagedNode(NODE_NAME, PoseSettings, PoseJob)


class PoseJob(PipelineRunner[RgbdFrame, Poses]):
    changeable: Collection[str] = "score_threshold", "min_points", "max_skew"

    def __init__(self, node: ManagedNode[PoseSettings], settings: PoseSettings) -> None:
        topics = settings.camera_topics() or [DEFAULT_CLOUD]
        streams = RgbdAssembler(topics, settings.max_skew, live=True)
        self._pipeline = Pipeline(load_estimator(settings), streams.ledger)
        super().__init__(node, settings, streams, self._pipeline.estimator.engine.name)
        for output in pose_topics("~", settings):
            self._advertise(*output)

    def _process(self, frames: Sequence[RgbdFrame]) -> dict[int, Poses]:
        prepared = self._pipeline.prepare(frames[0])
        return {0: self._pipeline.infer(prepared, self._settings).poses} if prepared else {}
