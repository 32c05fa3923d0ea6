"""A family of models: all that the commands and the node need to know of it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic

from bev_perception.bags.source import Source
from bev_perception.engines.engine import Engine
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.errors import PerceptionError
from bev_perception.recordings.recording import BagRecording, Recording
from bev_perception.recordings.survey import Survey
from bev_perception.results.outputs import AnyResult, Outputs
from bev_perception.seam.comparison import Comparison
from bev_perception.seam.pipeline import AnySettings, Pipeline
from bev_perception.seam.requests import BenchRequest, Case, ImportRequest, TrainRequest
from bev_perception.seam.scorer import Scorer
from bev_perception.sensors.assembly.assembler import AnyFrame, FrameAssembler
from bev_perception.sensors.topics import CameraTopics

if TYPE_CHECKING:
    import onnx


class Family(ABC, Generic[AnySettings, AnyFrame, AnyResult]):
    """A family joins one kind of frame to one kind of result. It holds no state.

    The abstract methods give it a node, `replay`, `build` and `doctor`. Each later method adds
    one more command, and refuses that command until a family overrides it.
    """

    name: str
    """The family's name in model.json."""
    node_name: str
    """The name of its node, which is also that of its section in a parameter file."""
    settings_type: type[AnySettings]
    """The class that declares the node's parameters."""
    json_key: str
    """The last key of its JSON lines, under which each item has an `id` and a `score`."""
    default_topics: Sequence[str] = ()
    """The `image_topics` that the node assumes. Commands find them in the bag instead."""
    changeable: Collection[str] = ("score_threshold",)
    """The parameters that may change while the node runs."""
    takes_depth = False
    """Whether its input includes depth images or clouds."""
    import_options: Collection[str] = ()
    """The options of `import` that its checkpoints take."""
    seeded_models: Collection[str] = ()
    """The models that `bench` can make with seeded weights."""

    @abstractmethod
    def live_assembler(self, settings: AnySettings) -> FrameAssembler[AnyFrame]:
        """Return what turns the messages of the node's topics into frames."""

    @abstractmethod
    def recording(self, source: Source, settings: AnySettings) -> BagRecording[AnyFrame]:
        """Find the cameras among recorded messages, and return their frames."""

    @abstractmethod
    def load(
        self, settings: AnySettings, cameras: int, *, live: bool
    ) -> Pipeline[AnySettings, AnyFrame, AnyResult]:
        """Load and check the model for that many cameras, either for the node or for replay."""

    @abstractmethod
    def outputs(self, settings: AnySettings, cameras: Sequence[CameraTopics]) -> Outputs[AnyResult]:
        """Return what turns results into messages, JSON and pictures."""

    @contextmanager
    def open(
        self, path: Path, settings: AnySettings, start_offset: float = 0
    ) -> Iterator[Recording[AnyFrame]]:
        """Open a bag, and skip its first seconds. A family may also open data sets here."""
        from bev_perception.bags.reader import Bag

        with Bag(path, start_offset) as bag:
            yield self.recording(bag, settings)

    def survey(self, source: Source, settings: AnySettings) -> Survey[AnyFrame]:
        """Examine the first seconds of the cameras for `doctor`. The settings may name no model."""
        return Survey(self.recording(source, settings))

    def scorer(self, settings: AnySettings) -> Scorer[AnyResult]:
        """Return what scores results against ground truth for `eval`."""
        raise self._refusal("eval")

    def recognises(self, keys: Collection[str]) -> bool:
        """Tell whether a checkpoint whose tensors have these keys is of this family."""
        return False

    def import_checkpoint(self, request: ImportRequest) -> str:
        """Write a model folder for `import`, and return the model's name."""
        raise self._refusal("import")

    def train(self, request: TrainRequest) -> None:
        """Write a trained model folder for `train`."""
        raise self._refusal("train")

    def comparison(self, settings: AnySettings) -> Comparison:
        """Return how `quantize` compares the results of the INT8 model and the float one."""
        raise self._refusal("quantize")

    def single_graph(self, model: ModelFolder, cameras: int, half: bool) -> onnx.ModelProto:
        """Return the whole model as one graph for `export`, in FP16 if `half` is set."""
        raise self._refusal("export")

    def write_seeded(self, name: str, target: Path) -> None:
        """Write the folder of one of `seeded_models`."""
        raise self._refusal("bench")

    def bench(self, model: ModelFolder, request: BenchRequest) -> tuple[Engine, list[Case]]:
        """Time the model and its baselines for `bench`. Return the engine too."""
        raise self._refusal("bench")

    def _refusal(self, command: str) -> PerceptionError:
        return PerceptionError(f"`{command}` does not take models of the family {self.name}")


AnyFamily = Family[Any, Any, Any]
