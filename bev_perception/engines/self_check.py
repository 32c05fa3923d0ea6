"""A stage's known answer, which an engine must reproduce before it is used.

To keep the file small, each input is a short pattern that repeats to fill the tensor, and each
output is sampled.
"""

from collections.abc import Mapping
from zipfile import BadZipFile

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.program import Buffer, Program, Step
from bev_perception.engines.model_folder import Stage
from bev_perception.errors import PerceptionError

_SAMPLES = 4096
_RELATIVE_ERROR_LIMITS = {"float32": 1e-3, "float16": 2e-2}
_INT8_LIMIT = 0.1
"""A value that rounds the other way changes the next layer's rounding too."""


def write_check(stage: Stage, patterns: Mapping[str, Array], outputs: Mapping[str, Array]) -> None:
    """`outputs` are those of one example, whose inputs are `np.resize`d from the patterns."""
    arrays = {f"pattern.{name}": pattern for name, pattern in patterns.items()}
    for name, values in outputs.items():
        where = np.random.default_rng(0).permutation(values.size)[:_SAMPLES].astype(np.int32)
        arrays |= {f"where.{name}": where, f"expected.{name}": values.ravel()[where]}
    np.savez(stage.check_path, **arrays)  # type: ignore[arg-type]


def run_check(
    stage: Stage, run: Step, inputs: Mapping[str, Buffer], outputs: Mapping[str, Buffer]
) -> None:
    """Run the stage on the buffers that it will really use, in every place of the batch."""
    check = _read(stage)
    for name, buffer in inputs.items():
        Program.write(buffer, np.resize(check[f"pattern.{name}"], buffer.shape[1:]))
    run()
    for name, buffer in outputs.items():
        expected = check[f"expected.{name}"]
        actual = Program.read(buffer).reshape(buffer.shape[0], -1)[:, check[f"where.{name}"]]
        error_size = np.linalg.norm(actual - expected, axis=1).max() / np.linalg.norm(expected)
        limit = _INT8_LIMIT if stage.signature.int8 else _RELATIVE_ERROR_LIMITS[buffer.dtype.name]
        if not error_size <= limit:
            raise PerceptionError(
                f"{stage.onnx_path} failed its self-check: {name!r} is off by {error_size:.2g} "
                f"in {buffer.dtype.name}, and the limit is {limit}"
            )


def check_patterns(stage: Stage) -> dict[str, Array]:
    check = _read(stage)
    return {name: check[f"pattern.{name}"] for name in stage.signature.inputs}


def _read(stage: Stage) -> dict[str, Array]:
    try:
        with stage.check_path.open("rb") as file:
            return dict(np.load(file))
    except (ValueError, EOFError, BadZipFile) as error:
        raise PerceptionError(f"{stage.check_path} is damaged: {error}") from error
