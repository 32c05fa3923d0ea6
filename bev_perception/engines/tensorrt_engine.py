"""Runs stages with TensorRT 10.3 to 11.x or TensorRT-RTX. Imports no PyTorch."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from bev_perception.compute.cache import cached
from bev_perception.compute.gpu import CudaStream, DeviceArray
from bev_perception.compute.program import Buffer, Step
from bev_perception.engines import gpu_graph, tensorrt_plan
from bev_perception.engines.gpu_graph import Layout
from bev_perception.engines.model_folder import Stage
from bev_perception.engines.tensorrt_plan import TRT_LOGGER, build_plan, trt
from bev_perception.errors import PerceptionError


def plan_key(stage: Stage, layout: Layout, gpu: CudaStream) -> tuple[object, ...]:
    """Everything that a plan depends on, with the code that builds it."""
    files = stage.onnx_path, Path(gpu_graph.__file__), Path(tensorrt_plan.__file__)
    digests = [hashlib.sha256(file.read_bytes()).hexdigest() for file in files]
    machine = gpu.name, gpu.architecture, gpu.driver_version, trt.__name__, trt.__version__
    return *digests, stage.signature.model_dump_json(), layout, *machine


class TensorRtEngine:
    name = "tensorrt"
    version = f"{trt.__version__} ({trt.__name__})"

    def __init__(self, gpu: CudaStream) -> None:
        self.gpu: CudaStream | None = gpu
        self._gpu = gpu
        self._runtime = trt.Runtime(TRT_LOGGER)

    def bind(
        self, stage: Stage, inputs: Mapping[str, Buffer], outputs: Mapping[str, Buffer]
    ) -> Step:
        layout = Layout.of(inputs, outputs)
        engine = cached(
            f"{stage.name}.plan",
            plan_key(stage, layout, self._gpu),
            lambda: build_plan(stage, layout),
            self._runtime.deserialize_cuda_engine,
        )
        context = None if engine is None else engine.create_execution_context()
        if context is None:
            raise PerceptionError(f"{trt.__name__} cannot load its engine on {self._gpu.name}")
        for name, buffer in {**inputs, **outputs}.items():
            assert isinstance(buffer, DeviceArray)
            if not context.set_tensor_address(name, buffer.pointer):
                raise PerceptionError(f"TensorRT refused the tensor {name!r} of {stage.onnx_path}")

        def run() -> None:
            if not context.execute_async_v3(self._gpu.stream_handle):
                raise PerceptionError(f"TensorRT could not run {stage.onnx_path}")

        return run
