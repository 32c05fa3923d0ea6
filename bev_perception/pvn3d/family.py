"""PVN3D as a family of models. Whatever needs PyTorch or ONNX is imported on demand."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from bev_perception.bags.source import Source
from bev_perception.datasets.bop import find_scenes
from bev_perception.engines.engine import Engine
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.errors import PerceptionError
from bev_perception.pvn3d.comparison import POSE_COMPARISON
from bev_perception.pvn3d.config import FAMILY, read_config
from bev_perception.pvn3d.pipeline import PosePipeline
from bev_perception.pvn3d.settings import PoseSettings
from bev_perception.pvn3d.surfaces import read_surfaces
from bev_perception.recordings.bop import BopRecording
from bev_perception.recordings.recording import Recording
from bev_perception.recordings.rgbd import RgbdRecording
from bev_perception.results.poses.outputs import PoseOutputs, PoseResult
from bev_perception.seam.comparison import Comparison
from bev_perception.seam.family import Family
from bev_perception.seam.requests import BenchRequest, Case, ImportRequest
from bev_perception.seam.scorer import Scorer
from bev_perception.sensors.assembly.alignment import with_depth_info
from bev_perception.sensors.assembly.rgbd import RgbdAssembler
from bev_perception.sensors.rgbd import RgbdFrame
from bev_perception.sensors.topics import CameraTopics, Content

if TYPE_CHECKING:
    import onnx

_DEFAULT_CLOUD = CameraTopics("/camera/points", "", Content.CLOUD)


class Pvn3dFamily(Family[PoseSettings, RgbdFrame, PoseResult]):
    """The family that turns RGB-D frames into poses."""

    name = FAMILY
    node_name = "pvn3d"
    settings_type = PoseSettings
    json_key = "poses"
    changeable = "score_threshold", "min_points", "max_skew"
    takes_depth = True
    import_options = "keypoints", "object", "meshes", "size"
    seeded_models = ("pvn3d",)

    def live_assembler(self, settings: PoseSettings) -> RgbdAssembler:
        topics = settings.camera_topics() or [_DEFAULT_CLOUD]
        if settings.depth_topic:
            colour, depth = topics
            topics = [colour, with_depth_info(colour, depth)]
        return RgbdAssembler(topics, settings.max_skew, live=True)

    def recording(self, source: Source, settings: PoseSettings) -> RgbdRecording:
        return RgbdRecording(source, settings)

    def load(self, settings: PoseSettings, cameras: int, *, live: bool) -> PosePipeline:
        return PosePipeline(settings, live=live)

    def outputs(self, settings: PoseSettings, cameras: Sequence[CameraTopics]) -> PoseOutputs:
        return PoseOutputs(settings.publish_tf, settings.tf_prefix)

    @contextmanager
    def open(
        self, path: Path, settings: PoseSettings, start_offset: float = 0
    ) -> Iterator[Recording[RgbdFrame]]:
        """Open a BOP folder, or else a bag."""
        if scenes := find_scenes(path.expanduser()):
            if start_offset:
                raise PerceptionError(
                    f"{path} is a BOP folder, and has no time: leave out the offset"
                )
            yield BopRecording(path, scenes)
        else:
            with super().open(path, settings, start_offset) as recording:
                yield recording

    def scorer(self, settings: PoseSettings) -> Scorer[PoseResult]:
        from bev_perception.evaluation.poses.scorer import PoseScorer

        model = ModelFolder(settings.model)
        return PoseScorer(read_config(model).objects, partial(read_surfaces, model))

    def recognises(self, keys: Collection[str]) -> bool:
        return any(key.startswith("pointnet2.") for key in keys)

    def import_checkpoint(self, request: ImportRequest) -> str:
        from bev_perception.pvn3d.pytorch.importing import import_checkpoint

        return import_checkpoint(request)

    def comparison(self, settings: PoseSettings) -> Comparison:
        return POSE_COMPARISON

    def single_graph(self, model: ModelFolder, cameras: int, half: bool) -> onnx.ModelProto:
        from bev_perception.pvn3d.export.single_graph import single_graph

        return single_graph(model, half)

    def write_seeded(self, name: str, target: Path) -> None:
        from bev_perception.pvn3d.bench.cases import write_seeded

        write_seeded(target)

    def bench(self, model: ModelFolder, request: BenchRequest) -> tuple[Engine, list[Case]]:
        from bev_perception.pvn3d.bench.cases import benchmark

        return benchmark(model, request)
