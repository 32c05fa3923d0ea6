"""The interface of an engine, and the choice between them."""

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

Pipeline = TypeVar("Pipeline")
logger = logging.getLogger(__name__)
_NO_GPU_ENGINE = "no engine works on the GPU (for the CPU, choose the engine onnxruntime)"


class EngineName(str, Enum):
    AUTO = "auto"
    TENSORRT = "tensorrt"
    TORCH = "torch"
    ONNXRUNTIME = "onnxruntime"


class Engine(Protocol):
    name: str
    version: str
    gpu: CudaStream | None

    def bind(
        self, stage: Stage, inputs: Mapping[str, Buffer], outputs: Mapping[str, Buffer]
    ) -> Step:
        """A step that fills `outputs`. Once it has run, a CUDA graph can capture it."""


def add_stage(
    program: Program,
    engine: Engine,
    stage: Stage,
    shapes: Sequence[tuple[int, ...]] | None = None,
    /,
    **inputs: Buffer,
) -> list[Buffer]:
    """Check a network stage and append it to the program. Returns its outputs.

    A stage with free axes needs the `shapes` of its outputs, and `check_stage` beforehand.
    """
    given = {name: buffer.shape[1:] for name, buffer in inputs.items()}
    wanted = {
        name: tuple(given[name][i] if i in port.free_axes else n for i, n in enumerate(port.shape))
        for name, port in stage.signature.inputs.items()
    }
    if given != wanted:
        raise PerceptionError(f"{stage.onnx_path} takes {wanted}, but its config gives {given}")
    batch, ports = next(iter(inputs.values())).shape[0], stage.signature.outputs
    outputs = {
        name: program.zeros((batch, *shape), program.feature_dtype)
        for name, shape in zip(
            ports, shapes or [port.shape for port in ports.values()], strict=True
        )
    }
    step = engine.bind(stage, inputs, outputs)
    if not shapes:
        run_check(stage, step, inputs, outputs)
    elif program.gpu:
        step()
    program.add(NamedStep(f"{stage.name} stage", program.gpu, step))
    record(Call(stage, [inputs[name] for name in wanted], {}, list(outputs.values())))
    return list(outputs.values())


def check_stage(program: Program, engine: Engine, stage: Stage) -> None:
    """At the sizes of its signature, if it has free axes."""
    ports = stage.signature.inputs
    if any(port.free_axes for port in ports.values()):
        inputs = {
            name: program.zeros((1, *port.shape), program.feature_dtype)
            for name, port in ports.items()
        }
        add_stage(program, engine, stage, **inputs)


def with_engine(name: EngineName, build: Callable[[Engine], Pipeline]) -> Pipeline:
    """Build a pipeline on that engine. Only `auto` ever tries another.

    It takes the CPU only if no GPU engine is available. After a failure, a robot would otherwise
    run on, hundreds of times more slowly.
    """
    if name != EngineName.AUTO:
        return _build_on(name, build)
    cause = None
    for candidate in (EngineName.TENSORRT, EngineName.TORCH):
        try:
            return _build_on(candidate, build)
        except GpuError as error:  # No engine can use the GPU in this process any more.
            raise GpuError(f"{_NO_GPU_ENGINE}: {error}") from error
        except Exception as error:  # Drivers and libraries fail in many ways.
            logger.warning("Not using %s: %s", candidate.value, error)
            if not isinstance(error, UnavailableError):
                cause = error
    if cause is None:
        return _build_on(EngineName.ONNXRUNTIME, build)
    # A refused model would be refused again, but a new process may get past any other failure.
    kind = PerceptionError if isinstance(cause, PerceptionError | OSError) else GpuError
    raise kind(f"{_NO_GPU_ENGINE}: {cause}") from cause


def _build_on(name: EngineName, build: Callable[[Engine], Pipeline]) -> Pipeline:
    engine = open_engine(name)
    pipeline = build(engine)
    logger.info("Using %s on %s", engine.name, engine.gpu.name if engine.gpu else "the CPU")
    return pipeline


def open_engine(name: EngineName) -> Engine:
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
