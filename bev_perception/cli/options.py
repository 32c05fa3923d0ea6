"""The options that several commands share, and the parsing of sizes."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bev_perception.engines.engine import EngineName
from bev_perception.errors import PerceptionError
from bev_perception.sensors.settings import MAX_CAMERAS

ModelArgument = Annotated[str, Argument(help="The model folder, or demo for the bundled model.")]
Model = Annotated[str | None, Option(help="The model folder, or demo for the bundled model.")]
NewModel = Annotated[Path, Option("--output", "-o", help="The model folder to make.")]
Engine = Annotated[
    EngineName | None, Option(help="The engine that runs the networks.", show_default="auto")
]
Params = Annotated[
    Path | None, Option(help="The node's parameter file. Other options override its values.")
]
StartOffset = Annotated[
    float,
    Option(min=0, max=1e9, help="Skip this many seconds of images. Earlier TF still applies."),
]
TruthNamespace = Annotated[
    str, Option(help="The namespace of the topics that hold the ground truth.")
]
_TIMES = r"[xX*,\u00d7]"


def given(**options: Any) -> dict[str, Any]:
    """Return the options that the user gave, which are those that are not None."""
    return {name: value for name, value in options.items() if value is not None}


def parse_size(typed: str) -> tuple[int, int]:
    """Return the width and the height in a text such as 1280x720."""
    sides = re.fullmatch(rf"\s*([1-9]\d{{0,3}})\s*{_TIMES}\s*([1-9]\d{{0,3}})\s*", typed)
    if not sides:
        raise PerceptionError(f"{typed!r} is no WIDTHxHEIGHT")
    return int(sides[1]), int(sides[2])


def parse_rig(typed: str) -> tuple[int, tuple[int, int]]:
    """Return the number of cameras and their size in a text such as 6x1600x900."""
    parts = re.fullmatch(rf"\s*([1-9]\d?)\s*{_TIMES}(.*\d\D+\d.*)", typed)
    if not parts or int(parts[1]) > MAX_CAMERAS:
        raise PerceptionError(f"{typed!r} is no CAMERASxWIDTHxHEIGHT of 1 to {MAX_CAMERAS} cameras")
    return int(parts[1]), parse_size(parts[2])
