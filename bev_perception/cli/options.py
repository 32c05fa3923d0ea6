"""The options that several commands share."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bev_perception.bevdet import settings as bevdet
from bev_perception.bevdet.settings import BevDetSettings
from bev_perception.engines.engine import EngineName
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.errors import PerceptionError
from bev_perception.instances import settings as instances
from bev_perception.instances.settings import InstanceSettings
from bev_perception.pvn3d import settings as pvn3d
from bev_perception.pvn3d.settings import PoseSettings
from bev_perception.ros.parameter_file import named_model, read_parameters
from bev_perception.sensors.settings import MAX_CAMERAS
from bev_perception.validation import AnyRecord, validated

Model = Annotated[str | None, Option(help="A model folder, or demo.")]
NewModel = Annotated[Path, Option("--output", "-o", help="The model folder to make.")]
Engine = Annotated[EngineName | None, Option(show_default="auto")]
Params = Annotated[Path | None, Option(help="The node's parameter file.")]
StartOffset = Annotated[float, Option(min=0, max=1e9, help="Seconds to skip. Earlier TF applies.")]
TruthNamespace = Annotated[str, Option(help="Where the bags hold ground truth.")]


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def typed_size(typed: str) -> tuple[int, int]:
    if not (sides := re.fullmatch(r"\s*([1-9]\d{0,3})\s*[xX*,\u00d7]\s*([1-9]\d{0,3})\s*", typed)):
        raise PerceptionError(f"{typed!r} is no WIDTHxHEIGHT")
    return int(sides[1]), int(sides[2])


def typed_rig(typed: str) -> tuple[int, tuple[int, int]]:
    parts = re.fullmatch(r"\s*([1-9]\d?)\s*[xX*,\u00d7](.*\d\D+\d.*)", typed)
    if not parts or int(parts[1]) > MAX_CAMERAS:
        raise PerceptionError(f"{typed!r} is no CAMERASxWIDTHxHEIGHT of 1 to {MAX_CAMERAS} cameras")
    return int(parts[1]), typed_size(parts[2])


def file_settings(params: Path | None, **options: Any) -> BevDetSettings:
    return _settings(BevDetSettings, bevdet.NODE_NAME, params, options)


def model_settings(
    params: Path | None, **options: Any
) -> BevDetSettings | PoseSettings | InstanceSettings:
    """Those of the node that runs the model, which an option or the parameter file names."""
    model = options.get("model") or (params and named_model(params))
    if not model:
        raise PerceptionError("give --model, the folder that `bev-perception import` made")
    options["model"] = str(model)
    match ModelFolder(str(model)).metadata.family:
        case "pvn3d":
            return _settings(PoseSettings, pvn3d.NODE_NAME, params, options)
        case "instances":
            return _settings(InstanceSettings, instances.NODE_NAME, params, options)
    return file_settings(params, **options)


def _settings(
    kind: type[AnyRecord], node: str, params: Path | None, options: dict[str, Any]
) -> AnyRecord:
    """Options override the parameter file."""
    values = read_parameters(params, node) if params else {}
    return validated(kind, values | given(**options), params or "options")
