"""BEVDet as a family of models. Whatever needs PyTorch or ONNX is imported on demand."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from bev_perception.bags.source import Source
from bev_perception.bevdet.comparison import box_comparison
from bev_perception.bevdet.config import FAMILY, OFFICIAL, read_config
from bev_perception.bevdet.pipeline import BoxPipeline
from bev_perception.bevdet.settings import BevDetSettings
from bev_perception.engines.engine import Engine
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.recordings.rig import RigRecording
from bev_perception.recordings.survey import Survey
from bev_perception.results.boxes.outputs import BoxOutputs, BoxResult
from bev_perception.seam.comparison import Comparison
from bev_perception.seam.family import Family
from bev_perception.seam.requests import BenchRequest, Case, ImportRequest, TrainRequest
from bev_perception.seam.scorer import Scorer
from bev_perception.sensors.assembly.rig import RigAssembler
from bev_perception.sensors.frame import Frame
from bev_perception.sensors.topics import CameraTopics

if TYPE_CHECKING:
    import onnx

_PLACES = "front_left", "front", "front_right", "back_left", "back", "back_right"


class BevDetFamily(Family[BevDetSettings, Frame, BoxResult]):
    """The family that turns the frames of a rig into 3D boxes."""

    name = FAMILY
    node_name = "bevdet4d"
    settings_type = BevDetSettings
    json_key = "boxes"
    default_topics = tuple(f"/cam_{place}/image_raw" for place in _PLACES)
    changeable = "score_threshold", "max_skew"
    seeded_models = tuple(OFFICIAL)

    def live_assembler(self, settings: BevDetSettings) -> RigAssembler:
        return RigAssembler(settings.camera_topics(), settings, live=True)

    def recording(self, source: Source, settings: BevDetSettings) -> RigRecording:
        return RigRecording(source, settings)

    def load(self, settings: BevDetSettings, cameras: int, *, live: bool) -> BoxPipeline:
        return BoxPipeline(settings, cameras, live=live)

    def outputs(self, settings: BevDetSettings, cameras: Sequence[CameraTopics]) -> BoxOutputs:
        return BoxOutputs(read_config(ModelFolder(settings.model)).grid.radius)

    def survey(self, source: Source, settings: BevDetSettings) -> Survey[Frame]:
        from bev_perception.bevdet.doctor.survey import RigSurvey

        config = read_config(ModelFolder(settings.model)) if settings.model else None
        return RigSurvey(self.recording(source, settings), settings, config)

    def scorer(self, settings: BevDetSettings) -> Scorer[BoxResult]:
        from bev_perception.evaluation.boxes.scorer import BoxScorer

        config = read_config(ModelFolder(settings.model))
        return BoxScorer(list(config.classes), config.grid.radius)

    def recognises(self, keys: Collection[str]) -> bool:
        """Take whatever no other family does, since this import explains what does not fit."""
        return True

    def import_checkpoint(self, request: ImportRequest) -> str:
        from bev_perception.bevdet.pytorch.importing import load_official, write_model

        name, network = load_official(request.checkpoint, request.tensors)
        write_model(network, name, request.target)
        return name

    def train(self, request: TrainRequest) -> None:
        from bev_perception.bevdet.training.recipe import recipe_for
        from bev_perception.bevdet.training.train import train

        train(recipe_for(request), request.target)

    def comparison(self, settings: BevDetSettings) -> Comparison:
        return box_comparison(read_config(ModelFolder(settings.model)).past_frames)

    def single_graph(self, model: ModelFolder, cameras: int, half: bool) -> onnx.ModelProto:
        from bev_perception.bevdet.export.single_graph import single_graph

        return single_graph(model, cameras, half)

    def write_seeded(self, name: str, target: Path) -> None:
        from bev_perception.bevdet.bench.cases import write_seeded

        write_seeded(name, target)

    def bench(self, model: ModelFolder, request: BenchRequest) -> tuple[Engine, list[Case]]:
        from bev_perception.bevdet.bench.cases import benchmark

        return benchmark(model, request)
