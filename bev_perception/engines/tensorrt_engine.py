"""The `tensorrt` engine, for TensorRT 10.3 to 11.x and TensorRT-RTX. It imports no PyTorch."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bev_perception.compute.cache import cached
from bev_perception.compute.gpu import CudaStream, DeviceArray
from bev_perception.compute.program import Buffer, Step
from bev_perception.engines import gpu_graph, tensorrt_plan
from bev_perception.engines.gpu_graph import Layout
from bev_perception.engines.model_folder import Stage
from bev_perception.engines.tensorrt_plan import TRT_LOGGER, build_plan, trt
from bev_perception.errors import PerceptionError


def plan_key(stage: Stage, layout: Layout, gpu: CudaStream) -> tuple[object, ...]:
    """Return the cache key of a plan: all that it depends on, including the code that builds it."""
    files = stage.onnx_path, Path(gpu_graph.__file__), Path(tensorrt_plan.__file__)
    digests = [hashlib.sha256(file.read_bytes()).hexdigest() for file in files]
    signature = stage.signature.model_dump_json()
    machine = gpu.name, gpu.architecture, gpu.driver_version, trt.__name__, trt.__version__
    return *digests, signature, layout, *machine


class TensorRtEngine:
    """An engine that builds each stage into a TensorRT plan, and caches the plan on disk."""

    name = "tensorrt"
    version = f"{trt.__version__} ({trt.__name__})"

    def __init__(self, gpu: CudaStream) -> None:
        self.gpu: CudaStream | None = gpu
        self._gpu = gpu  # The protocol lets `gpu` be None, which this one never is.
        self._runtime = trt.Runtime(TRT_LOGGER)

    def bind(
        self, stage: Stage, inputs: Mapping[str, Buffer], outputs: Mapping[str, Buffer]
    ) -> Step:
        """Return a step that queues the stage on the stream, to read and write these buffers."""
        context = self._load_context(stage, Layout.of(inputs, outputs))
        for name, buffer in {**inputs, **outputs}.items():
            assert isinstance(buffer, DeviceArray)
            if not context.set_tensor_address(name, buffer.pointer):
                raise PerceptionError(f"TensorRT refused the tensor {name!r} of {stage.onnx_path}")

        def run() -> None:
            if not context.execute_async_v3(self._gpu.stream_handle):
                raise PerceptionError(f"TensorRT could not run {stage.onnx_path}")

        return run

    def _load_context(self, stage: Stage, layout: Layout) -> Any:
        """Load the stage's plan, building it if need be, and return an execution context."""
        cuda_engine = cached(
            f"{stage.name}.plan",
            plan_key(stage, layout, self._gpu),
            lambda: build_plan(stage, layout),
            self._runtime.deserialize_cuda_engine,
        )
        context = None if cuda_engine is None else cuda_engine.create_execution_context()
        if context is None:
            raise PerceptionError(f"{trt.__name__} cannot load its engine on {self._gpu.name}")
        return context
