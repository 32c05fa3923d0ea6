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
    """One input or output of a stage."""

    shape: tuple[PositiveInt, ...]
    """The tensor's shape, without the leading batch axis."""
    precise: bool = False
    """Whether it stays FP32 on a GPU, as does everything computed from such inputs alone."""
    free_axes: tuple[int, ...] = ()
    """The axes of an input's `shape` that may have any size. The self-check uses `shape` itself."""


class Signature(Record):
    """The inputs and outputs of a stage, by name and in order."""

    inputs: dict[str, Port]
    outputs: dict[str, Port]
    int8: bool = False
    """Whether the stage is quantised, and so has Q/DQ nodes."""


class Metadata(Record):
    """The content of model.json."""

    format_version: int = FORMAT_VERSION
    family: str
    name: str
    config: dict[str, Any]
    """The model's configuration, which its family reads."""
    stages: dict[str, Signature]


@dataclass(frozen=True)
class Stage:
    """One ONNX network of a model folder."""

    folder: Path
    name: str
    signature: Signature

    @property
    def onnx_path(self) -> Path:
        return self.folder / f"{self.name}.onnx"

    @property
    def check_path(self) -> Path:
        """The file that holds the stage's self-check."""
        return self.folder / f"{self.name}.check.npz"

    def misfit(self, cause: object) -> PerceptionError:
        """Return the error for a graph whose inputs or outputs are not those of the signature."""
        return PerceptionError(
            f"{self.onnx_path} does not fit its {METADATA_FILE}: {cause}. "
            "Import the checkpoint again"
        )


def model_path(path: Path | str) -> Path:
    """Return the folder that a user means by `path`.

    The text "demo" means the bundled model. For a folder of that name, write "./demo".
    """
    return DEMO_MODEL if path == "demo" else Path(path).expanduser()


class ModelFolder:
    """A model on disk. Opening it validates model.json, and finds the files of every stage."""

    def __init__(self, path: Path | str) -> None:
        self.path = model_path(path)
        self.metadata = _read_metadata(self.path)
        for name in self.metadata.stages:
            stage = self.stage(name)
            for file in (stage.onnx_path, stage.check_path):
                if not file.is_file():
                    raise PerceptionError(f"{file} is missing: import the checkpoint again")

    @property
    def portable_name(self) -> str:
        """The text that names this model from any working directory."""
        return "demo" if self.path == DEMO_MODEL else str(self.path.resolve())

    @property
    def is_quantised(self) -> bool:
        """Whether any stage is in INT8."""
        return any(signature.int8 for signature in self.metadata.stages.values())

    def require_family(self, family: str) -> None:
        """Raise unless the model is of that family."""
        if self.metadata.family != family:
            raise PerceptionError(f"{self.path} holds a {self.metadata.family} model, not {family}")

    def stage(self, name: str) -> Stage:
        """Return the stage of that name, or raise if model.json lists none."""
        if name not in self.metadata.stages:
            raise PerceptionError(f"{self.path / METADATA_FILE} lists no stage {name!r}")
        return Stage(self.path, name, self.metadata.stages[name])


def _read_metadata(folder: Path) -> Metadata:
    file = folder / METADATA_FILE
    if not file.is_file():
        raise PerceptionError(
            f"{folder} is not a model folder: it has no {METADATA_FILE}. "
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
    return validated(Metadata, values, file)
