"""The model folder: model.json, and an ONNX file and a self-check for each stage."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import PositiveInt

from bev_perception.errors import PerceptionError
from bev_perception.validation import Record, validated

FORMAT_VERSION = 1
METADATA_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
DEMO_MODEL = Path(__file__).parents[1] / "demo_model"


class Port(Record):
    shape: tuple[PositiveInt, ...]
    """Without the leading batch axis."""
    precise: bool = False
    """Stays FP32 on a GPU, as does everything computed from such inputs alone."""
    free_axes: tuple[int, ...] = ()
    """Of an input's shape, those that may have any size. The self-check uses the one given."""


class Signature(Record):
    inputs: dict[str, Port]
    outputs: dict[str, Port]
    int8: bool = False
    """Whether it has Q/DQ nodes."""


class Metadata(Record):
    format_version: int = FORMAT_VERSION
    family: str
    name: str
    config: dict[str, Any]
    """Read by the family's pipeline."""
    stages: dict[str, Signature]


@dataclass(frozen=True)
class Stage:
    folder: Path
    name: str
    signature: Signature

    @property
    def onnx_path(self) -> Path:
        return self.folder / f"{self.name}.onnx"

    @property
    def check_path(self) -> Path:
        return self.folder / f"{self.name}.check.npz"


def model_path(path: Path | str) -> Path:
    """The text "demo" means the bundled model. For a folder of that name, write "./demo"."""
    return DEMO_MODEL if path == "demo" else Path(path).expanduser()


class ModelFolder:
    def __init__(self, path: Path | str) -> None:
        self.path = model_path(path)
        file = self.path / METADATA_FILE
        if not file.is_file():
            raise PerceptionError(
                f"{self.path} is not a model folder: it has no {METADATA_FILE}. "
                "Make one with `bev-perception import CHECKPOINT -o MODEL`"
            )
        try:
            values = json.loads(file.read_bytes())
            version = values["format_version"]
        except (ValueError, KeyError, TypeError) as error:
            raise PerceptionError(f"{file} is damaged: {error}") from error
        if version != FORMAT_VERSION:
            raise PerceptionError(
                f"{file} has format version {version}, and this release reads {FORMAT_VERSION}: "
                "upgrade bev_perception"
            )
        self.metadata = validated(Metadata, values, file)
        for stage in map(self.stage, self.metadata.stages):
            for path in (stage.onnx_path, stage.check_path):
                if not path.is_file():
                    raise PerceptionError(f"{path} is missing: import the checkpoint again")

    @property
    def portable_name(self) -> str:
        """What names it from any working directory."""
        return "demo" if self.path == DEMO_MODEL else str(self.path.resolve())

    @property
    def is_quantised(self) -> bool:
        return any(signature.int8 for signature in self.metadata.stages.values())

    def require_family(self, family: str) -> None:
        if self.metadata.family != family:
            raise PerceptionError(f"{self.path} holds a {self.metadata.family} model, not {family}")

    def stage(self, name: str) -> Stage:
        if name not in self.metadata.stages:
            raise PerceptionError(f"{self.path / METADATA_FILE} lists no stage {name!r}")
        return Stage(self.path, name, self.metadata.stages[name])
