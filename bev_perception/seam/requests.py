"""What the commands `import`, `train` and `bench` ask of a family."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

Case = dict[str, Any]
"""The figures of one timed case, as `bench --json` writes them."""
RigSize = tuple[int, tuple[int, int]]
"""A number of cameras, and the width and height of their images."""


class ImportRequest(NamedTuple):
    """A checkpoint that is to become a model folder."""

    checkpoint: Path
    tensors: Mapping[str, Any]
    class_names: Sequence[str]
    """The names that the checkpoint itself holds, if any."""
    target: Path
    options: Mapping[str, Any]
    """Those of the family's `import_options` that the user gave."""
    mesh_unit: float
    """The metres in one unit of any meshes."""


class TrainRequest(NamedTuple):
    """A training run that is to end in a model folder."""

    target: Path
    settings: Any
    """The node's parameters. Their model is the one to fine-tune, if they name one."""
    bags: Sequence[Path]
    truth_namespace: str
    options: Mapping[str, Any]
    """The options of the recipe that the user gave."""


class BenchRequest(NamedTuple):
    """What to time a model on, and for how long."""

    engine: str
    seconds: float
    """The time to spend on each case."""
    bag: Path | None
    rigs: Sequence[RigSize]
    """The rigs to make images of. If it is empty, the family takes its usual ones."""
