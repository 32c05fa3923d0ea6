"""The interface of an engine, how a stage joins a program, and the choice between engines."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Protocol, TypeVar

from bev_perception import extras
from bev_perception.compute.contract import Call, record
from bev_perception.compute.program import Buffer, NamedStep, Program, Step
from bev_perception.engines.model_folder import Stage
from bev_perception.engines.self_check import run_check
from bev_perception.errors import GpuError, PerceptionError, UnavailableError

if TYPE_CHECKING:
    from bev_perception.compute.gpu import CudaStream

Built = TypeVar("Built")
"""Whatever a caller builds on an engine, such as a detector."""

logger = logging.getLogger(__name__)
_NO_GPU_ENGINE = "no engine works on the GPU (for the CPU, choose the engine onnxruntime)"


class EngineName(str, Enum):
    """The values of the `engine` parameter. `auto` takes the first engine that works."""

    AUTO = "auto"
    TENSORRT = "tensorrt"
    TORCH = "torch"
    ONNXRUNTIME = "onnxruntime"


class Engine(Protocol):
    """A library that runs the stages of a model folder."""

    name: str
    version: str
    gpu: CudaStream | None
    """The stream that the engine runs on, or None if it runs on the CPU."""

    def bind(
        self, stage: Stage, inputs: Mapping[str, Buffer], outputs: Mapping[str, Buffer]
    ) -> Step:
        """Return a step that runs the stage on `inputs` and fills `outputs`.

        Once the step has run, a CUDA graph can capture it.
        """


def add_stage(
    program: Program,
    engine: Engine,
    stage: Stage,
    output_shapes: Sequence[tuple[int, ...]] | None = None,
    /,
    **inputs: Buffer,
) -> list[Buffer]:
    """Run a stage's self-check, append the stage to the program, and return its output buffers.

    A stage with free axes needs its `output_shapes`, without the batch axis. Its self-check does
    not hold at those sizes, so call `check_stage` beforehand.
    """
    _require_fitting_inputs(stage, inputs)
    batch = next(iter(inputs.values())).shape[0]
    ports = stage.signature.outputs
    shapes = output_shapes or [port.shape for port in ports.values()]
    outputs = {
        name: program.zeros((batch, *shape), program.feature_dtype)
        for name, shape in zip(ports, shapes, strict=True)
    }

    step = engine.bind(stage, inputs, outputs)
    if not output_shapes:
        run_check(stage, step, inputs, outputs)
    elif program.gpu:
        step()  # It must have run once before a CUDA graph captures it.
    program.add(NamedStep(f"{stage.name} stage", program.gpu, step))

    ordered_inputs = [inputs[name] for name in stage.signature.inputs]
    record(Call(stage, ordered_inputs, {}, list(outputs.values())))
    return list(outputs.values())


def _require_fitting_inputs(stage: Stage, inputs: Mapping[str, Buffer]) -> None:
    """Raise unless the inputs have the names and shapes of the stage's signature."""
    given = {name: buffer.shape[1:] for name, buffer in inputs.items()}
    wanted = {}
    for name, port in stage.signature.inputs.items():
        wanted[name] = tuple(
            given[name][axis] if axis in port.free_axes else size
            for axis, size in enumerate(port.shape)
        )
    if given != wanted:
        raise PerceptionError(f"{stage.onnx_path} takes {wanted}, but its config gives {given}")


def check_stage(program: Program, engine: Engine, stage: Stage) -> None:
    """Run the self-check of a stage with free axes, at the sizes of its signature.

    The stage is added to `program`, so give one that serves nothing else. A stage without free
    axes is left to `add_stage`.
    """
    ports = stage.signature.inputs
    if not any(port.free_axes for port in ports.values()):
        return
    inputs = {
        name: program.zeros((1, *port.shape), program.feature_dtype) for name, port in ports.items()
    }
    add_stage(program, engine, stage, **inputs)


def with_engine(name: EngineName, build: Callable[[Engine], Built]) -> Built:
    """Open the named engine, and return what `build` makes on it.

    Only `auto` ever tries another engine, and it takes the CPU only if no GPU engine is available.
    After a failure, a robot would otherwise run on, hundreds of times more slowly.
    """
    if name != EngineName.AUTO:
        return _build_on(name, build)

    failure = None
    for candidate in (EngineName.TENSORRT, EngineName.TORCH):
        try:
            return _build_on(candidate, build)
        except GpuError as error:  # No engine can use the GPU in this process any more.
            raise GpuError(f"{_NO_GPU_ENGINE}: {error}") from error
        except Exception as error:  # Drivers and libraries fail in many ways.
            logger.warning("Not using %s: %s", candidate.value, error)
            if not isinstance(error, UnavailableError):
                failure = error
    if failure is None:
        return _build_on(EngineName.ONNXRUNTIME, build)

    # A refused model would be refused again, but a new process may get past any other failure.
    if isinstance(failure, PerceptionError | OSError):
        raise PerceptionError(f"{_NO_GPU_ENGINE}: {failure}") from failure
    raise GpuError(f"{_NO_GPU_ENGINE}: {failure}") from failure


def _build_on(name: EngineName, build: Callable[[Engine], Built]) -> Built:
    engine = open_engine(name)
    built = build(engine)
    device = engine.gpu.name if engine.gpu else "the CPU"
    logger.info("Using %s on %s", engine.name, device)
    return built


def open_engine(name: EngineName) -> Engine:
    """Import and start one engine. A GPU engine gets a new stream."""
    if name == EngineName.ONNXRUNTIME:
        from bev_perception.engines.onnxruntime_engine import OnnxRuntimeEngine

        return OnnxRuntimeEngine()

    with extras.installed_by(extras.CUDA):
        from bev_perception.compute.gpu import CudaStream
    gpu = CudaStream()

    if name == EngineName.TENSORRT:
        with extras.installed_by(extras.CUDA):
            from bev_perception.engines.tensorrt_engine import TensorRtEngine

        return TensorRtEngine(gpu)

    with extras.installed_by(extras.TORCH):
        from bev_perception.engines.pytorch.engine import TorchEngine

    return TorchEngine(gpu)
