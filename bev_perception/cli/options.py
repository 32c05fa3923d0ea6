"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bev_perception.bevdet.settings import NODE_NAME, BevDetSettings
from bev_perception.engines.engine import EngineName
from bev_perception.errors import PerceptionError
from bev_perception.parameter_file import read_parameters
from bev_perception.validation import validated

Model = Annotated[str | None, Option(help="A model folder, or demo.")]
NewModel = Annotated[Path, Option("--output", "-o", help="The model folder to make.")]
Engine = Annotated[EngineName | None, Option(show_default="auto")]
Params = Annotated[Path | None, Option(help="The node's parameter file.")]
StartOffset = Annotated[float, Option(min=0, max=1e9, help="Seconds to skip. Earlier TF applies.")]
TruthNamespace = Annotated[str, Option(help="Where the bags hold ground truth.")]


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def file_settings(params: Path | None, **options: Any) -> BevDetSettings:
    """Options override the parameter file."""
    values = read_parameters(params, NODE_NAME) if params else {}
    return validated(BevDetSettings, values | given(**options), params or "options")


def detector_settings(params: Path | None, **options: Any) -> BevDetSettings:
    settings = file_settings(params, **options)
    if not settings.model:
        raise PerceptionError("give --model, the folder that `bev-perception import` made")
    return settings
