"""SOLOv2 and Faster R-CNN as a family of models. Whatever needs PyTorch is imported on demand."""

from collections.abc import Collection, Sequence
from pathlib import Path

from bev_perception.bags.source import Source
from bev_perception.engines.engine import Engine
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.instances.comparison import INSTANCE_COMPARISON
from bev_perception.instances.config import FAMILY, read_config
from bev_perception.instances.pipeline import InstancePipeline
from bev_perception.instances.settings import InstanceSettings
from bev_perception.recordings.images import ImageRecording
from bev_perception.results.instances.outputs import InstanceOutputs, InstanceResult
from bev_perception.seam.comparison import Comparison
from bev_perception.seam.family import Family
from bev_perception.seam.requests import BenchRequest, Case, ImportRequest
from bev_perception.seam.scorer import Scorer
from bev_perception.sensors.assembly.images import CameraImage, ImageAssembler
from bev_perception.sensors.topics import CameraTopics


class InstancesFamily(Family[InstanceSettings, CameraImage, InstanceResult]):
    """The family that turns single images into 2D instances."""

    name = FAMILY
    node_name = "instances"
    settings_type = InstanceSettings
    json_key = "instances"
    default_topics = ("/camera/image_raw",)
    import_options = "classes", "side_limits", "norm_epsilon"
    seeded_models = "solov2", "faster_rcnn"

    def live_assembler(self, settings: InstanceSettings) -> ImageAssembler:
        return ImageAssembler(settings.camera_topics())

    def recording(self, source: Source, settings: InstanceSettings) -> ImageRecording:
        return ImageRecording(source, settings)

    def load(self, settings: InstanceSettings, cameras: int, *, live: bool) -> InstancePipeline:
        return InstancePipeline(settings, cameras)

    def outputs(
        self, settings: InstanceSettings, cameras: Sequence[CameraTopics]
    ) -> InstanceOutputs:
        return InstanceOutputs(cameras, masks=read_config(ModelFolder(settings.model)).has_masks)

    def scorer(self, settings: InstanceSettings) -> Scorer[InstanceResult]:
        from bev_perception.evaluation.instances.scorer import InstanceScorer

        return InstanceScorer(read_config(ModelFolder(settings.model)).classes)

    def recognises(self, keys: Collection[str]) -> bool:
        return any(key.startswith(("mask_head.", "roi_heads.")) for key in keys)

    def import_checkpoint(self, request: ImportRequest) -> str:
        from bev_perception.instances.pytorch.importing import import_checkpoint

        return import_checkpoint(request)

    def comparison(self, settings: InstanceSettings) -> Comparison:
        return INSTANCE_COMPARISON

    def write_seeded(self, name: str, target: Path) -> None:
        from bev_perception.instances.bench.cases import write_seeded

        write_seeded(name, target)

    def bench(self, model: ModelFolder, request: BenchRequest) -> tuple[Engine, list[Case]]:
        from bev_perception.instances.bench.cases import benchmark

        return benchmark(model, request)
