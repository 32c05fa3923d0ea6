"""The engine that runs stages on any CUDA GPU, with PyTorch and cuDNN."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor

from bev_perception.compute.gpu import CudaStream
from bev_perception.compute.program import Buffer, Step
from bev_perception.engines.gpu_graph import Layout, gpu_graph
from bev_perception.engines.model_folder import Stage
from bev_perception.engines.pytorch.graph import TorchGraph
from bev_perception.engines.pytorch.kernels import Kernels
from bev_perception.engines.pytorch.streams import STREAM_COUNT
from bev_perception.errors import UnavailableError

_DEVICE_INDEX = 0
_DEVICE = f"cuda:{_DEVICE_INDEX}"


class TorchEngine:
    """An engine that turns each stage's ONNX graph into PyTorch calls."""

    name = "torch"

    def __init__(self, gpu: CudaStream) -> None:
        if not torch.cuda.is_available():
            raise UnavailableError(f"PyTorch {torch.__version__} cannot use this GPU")
        self.version = f"{torch.__version__} with cuDNN {torch.backends.cudnn.version()}"
        self.gpu: CudaStream | None = gpu
        self._kernels = Kernels(gpu.new_stream())
        main_stream = torch.cuda.ExternalStream(gpu.stream_handle, device=_DEVICE_INDEX)
        side_streams = [torch.cuda.Stream(_DEVICE_INDEX) for _ in range(STREAM_COUNT - 1)]
        self._streams = [main_stream, *side_streams]
        # The CUDA graph keeps the addresses of temporaries, so no other tensor may reuse them.
        self._temporaries = torch.cuda.MemPool()
        self._graphs: dict[tuple[Path, bool], TorchGraph] = {}
        """The graph of each stage and precision. It fits any shapes, so weights are loaded once."""

    def bind(
        self, stage: Stage, inputs: Mapping[str, Buffer], outputs: Mapping[str, Buffer]
    ) -> Step:
        """Return a step that queues the stage on the stream, to read and write these buffers."""
        if stage.signature.int8:
            raise UnavailableError(
                f"{stage.folder} is quantised, which the torch engine cannot run: "
                "use tensorrt, or the float model"
            )
        input_tensors = _as_tensors(inputs)
        output_tensors = _as_tensors(outputs)
        layout = Layout.of(inputs, outputs)
        self._give_cublas_a_workspace()
        with self._on_main_stream():
            graph = self._load_graph(stage, layout)
            # The first run makes tensors that the graph keeps, which must lie outside the pool.
            graph(input_tensors, output_tensors)
        spread_graph = graph.spread_over(self._streams)
        torch.cuda.empty_cache()

        def run() -> None:
            with self._on_main_stream(), torch.cuda.use_mem_pool(self._temporaries, _DEVICE_INDEX):
                spread_graph(input_tensors, output_tensors)

        return run

    def _load_graph(self, stage: Stage, layout: Layout) -> TorchGraph:
        key = (stage.onnx_path, layout.half)
        if key not in self._graphs:
            onnx_graph = gpu_graph(stage, layout).graph
            self._graphs[key] = TorchGraph(onnx_graph, _DEVICE, self._kernels)
        return self._graphs[key]

    def _give_cublas_a_workspace(self) -> None:
        """Multiply small matrices, so that cuBLAS allocates its workspace inside the pool.

        It must lie there, since torch.compile's CUDA graphs drop every workspace of the process.
        """
        with self._on_main_stream(), torch.cuda.use_mem_pool(self._temporaries, _DEVICE_INDEX):
            ones = torch.ones((16, 16), dtype=torch.float16, device=_DEVICE)
            torch.addmm(ones[0], ones @ ones, ones)

    @contextmanager
    def _on_main_stream(self) -> Iterator[None]:
        """Make PyTorch use the engine's stream, and cuDNN without TF32."""
        # The layers that are in FP32 are so for their precision.
        without_tf32 = torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
        with torch.cuda.stream(self._streams[0]), without_tf32:
            yield


def _as_tensors(buffers: Mapping[str, Buffer]) -> dict[str, Tensor]:
    """Return a tensor over the memory of each buffer."""
    return {name: torch.as_tensor(buffer, device=_DEVICE) for name, buffer in buffers.items()}
