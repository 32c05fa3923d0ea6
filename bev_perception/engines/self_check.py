"""A stage's known answer, which an engine must reproduce before it is used.

To keep the file small, each input is a short pattern that repeats to fill the tensor, and each
output is sampled. The file holds `pattern.NAME` for each input. For each output, it holds the flat
indices of the samples as `where.NAME`, and their values as `expected.NAME`.
"""

from collections.abc import Mapping
from zipfile import BadZipFile

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.program import Buffer, Program, Step
from bev_perception.engines.model_folder import Stage
from bev_perception.errors import PerceptionError

_SAMPLES_PER_OUTPUT = 4096
_RELATIVE_ERROR_LIMITS = {"float32": 1e-3, "float16": 2e-2}
_INT8_LIMIT = 0.1
"""The limit for INT8, where a value that rounds the other way changes later layers' rounding."""


def write_check(stage: Stage, patterns: Mapping[str, Array], outputs: Mapping[str, Array]) -> None:
    """Write a stage's self-check.

    `outputs` are those of one example, whose inputs `np.resize` has made from the patterns.
    """
    arrays = {f"pattern.{name}": pattern for name, pattern in patterns.items()}
    for name, values in outputs.items():
        shuffled = np.random.default_rng(0).permutation(values.size)
        indices = shuffled[:_SAMPLES_PER_OUTPUT].astype(np.int32)
        arrays[f"where.{name}"] = indices
        arrays[f"expected.{name}"] = values.ravel()[indices]
    np.savez(stage.check_path, **arrays)  # type: ignore[arg-type]


def run_check(
    stage: Stage, run: Step, inputs: Mapping[str, Buffer], outputs: Mapping[str, Buffer]
) -> None:
    """Run a stage on its patterns, and raise unless it gives the known answer.

    It runs on the buffers that it will really use, and is checked in every place of the batch.
    """
    check = _read_check(stage)
    for name, buffer in inputs.items():
        example = np.resize(check[f"pattern.{name}"], buffer.shape[1:])
        Program.write(buffer, example)
    run()
    for name, buffer in outputs.items():
        expected = check[f"expected.{name}"]
        examples = Program.read(buffer).reshape(buffer.shape[0], -1)
        actual = examples[:, check[f"where.{name}"]]
        largest_error = np.linalg.norm(actual - expected, axis=1).max()
        relative_error = largest_error / np.linalg.norm(expected)
        limit = _INT8_LIMIT if stage.signature.int8 else _RELATIVE_ERROR_LIMITS[buffer.dtype.name]
        if not relative_error <= limit:  # Written so, a NaN fails too.
            raise PerceptionError(
                f"{stage.onnx_path} failed its self-check: {name!r} is off by {relative_error:.2g} "
                f"in {buffer.dtype.name}, and the limit is {limit}"
            )


def check_patterns(stage: Stage) -> dict[str, Array]:
    """Return the pattern that the self-check stores for each of the stage's inputs."""
    check = _read_check(stage)
    return {name: check[f"pattern.{name}"] for name in stage.signature.inputs}


def _read_check(stage: Stage) -> dict[str, Array]:
    try:
        with stage.check_path.open("rb") as file:
            return dict(np.load(file))
    except (ValueError, EOFError, BadZipFile) as error:
        raise PerceptionError(f"{stage.check_path} is damaged: {error}") from error
