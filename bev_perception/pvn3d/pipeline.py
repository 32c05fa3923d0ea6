"""What the node and replay both do with RGB-D frames: estimate, number and account."""

from collections.abc import Sequence

from bev_perception.errors import ImageError
from bev_perception.pvn3d.estimator import Estimator, Inputs
from bev_perception.pvn3d.settings import PoseSettings
from bev_perception.results.poses.outputs import PoseResult
from bev_perception.seam.pipeline import Pipeline, Work, upload_buffers
from bev_perception.sensors.ledger import Ledger
from bev_perception.sensors.rgbd import RgbdFrame
from bev_perception.sensors.topics import CameraTopics
from bev_perception.tracking.numbering import Numbering


class PosePipeline(Pipeline[PoseSettings, RgbdFrame, PoseResult]):
    """An estimator, with the numbers that it has given to objects."""

    def __init__(self, settings: PoseSettings, *, live: bool) -> None:
        self.estimator = Estimator.load(
            settings.model,
            settings.engine,
            full_precision=settings.precision == "fp32",
            refine=settings.refine,
        )
        self.engine = self.estimator.engine
        self.launches_at_once = self.engine.gpu is not None
        self._upload_buffers = upload_buffers(live=live)

    def start(self, cameras: Sequence[CameraTopics], ledger: Ledger) -> None:
        super().start(cameras, ledger)
        self.numbering = Numbering()

    def prepare(self, frames: Sequence[RgbdFrame], settings: PoseSettings) -> Work[PoseResult]:
        try:
            inputs = self.estimator.prepare(frames[0], next(self._upload_buffers))
        except ImageError as error:
            self.ledger.drop_image(error.camera, error.cause)
            self.ledger.drop_set("its colour or depth was unusable")
            return Work()
        return _PoseWork(self, inputs, settings)


class _PoseWork(Work[PoseResult]):
    def __init__(self, pipeline: PosePipeline, inputs: Inputs, settings: PoseSettings) -> None:
        self._pipeline = pipeline
        self._inputs = inputs
        self._settings = settings

    def launch(self) -> None:
        self._collect = self._pipeline.estimator.launch(
            self._inputs, self._settings.score_threshold, self._settings.min_points
        )

    def wait(self) -> None:
        self._poses = self._collect()

    def finish(self) -> list[PoseResult]:
        pipeline = self._pipeline
        pipeline.ledger.publish_set(range(len(pipeline.cameras)))
        return [PoseResult(self._inputs.frame, pipeline.numbering(self._poses))]
