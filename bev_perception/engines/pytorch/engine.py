"""Runs stages on any CUDA GPU with PyTorch and cuDNN."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import torch

from bev_perception.compute.gpu import CudaStream
from bev_perception.compute.program import Buffer, Step
from bev_perception.engines.gpu_graph import Layout, gpu_graph
from bev_perception.engines.model_folder import Stage
from bev_perception.engines.pytorch.graph import TorchGraph
from bev_perception.engines.pytorch.kernels import Kernels
from bev_perception.engines.pytorch.streams import LANES
from bev_perception.errors import UnavailableError


class TorchEngine:
    name = "torch"

    def __init__(self, gpu: CudaStream) -> None:
        if not torch.cuda.is_available():
            raise UnavailableError(f"PyTorch {torch.__version__} cannot use this GPU")
        self.version = f"{torch.__version__} with cuDNN {torch.backends.cudnn.version()}"
        self.gpu: CudaStream | None = gpu
        self._kernels = Kernels(gpu.new_stream())
        own = torch.cuda.ExternalStream(gpu.stream_handle, device=0)
        self._streams = [own, *(torch.cuda.Stream(0) for _ in range(1, LANES))]
        # The CUDA graph keeps the addresses of temporaries, so no other tensor may reuse them.
        self._temporaries = torch.cuda.MemPool()
        self._graphs: dict[tuple[Path, bool], TorchGraph] = {}
        """They fit any shapes, so a stage has one copy of its weights."""

    def bind(
        self, stage: Stage, inputs: Mapping[str, Buffer], outputs: Mapping[str, Buffer]
    ) -> Step:
        if stage.signature.int8:
            raise UnavailableError(
                f"{stage.folder} is quantised, which the torch engine cannot run: "
                "use tensorrt, or the float model"
            )
        sources, targets = (
            {name: torch.as_tensor(buffer, device="cuda:0") for name, buffer in ports.items()}
            for ports in (inputs, outputs)
        )
        layout = Layout.of(inputs, outputs)
        self._give_cublas_a_workspace()
        with self._running():
            if (key := (stage.onnx_path, layout.half)) not in self._graphs:
                nodes = gpu_graph(stage, layout).graph
                self._graphs[key] = TorchGraph(nodes, "cuda:0", self._kernels)
            self._graphs[key](sources, targets)  # What it keeps must lie outside the pool.
        graph = self._graphs[key].spread_over(self._streams)
        torch.cuda.empty_cache()

        def run() -> None:
            with self._running(), torch.cuda.use_mem_pool(self._temporaries, 0):
                graph(sources, targets)

        return run

    def _give_cublas_a_workspace(self) -> None:
        """In the pool, since torch.compile's CUDA graphs drop every workspace of the process."""
        with self._running(), torch.cuda.use_mem_pool(self._temporaries, 0):
            ones = torch.ones((16, 16), dtype=torch.float16, device="cuda:0")
            torch.addmm(ones[0], ones @ ones, ones)

    @contextmanager
    def _running(self) -> Iterator[None]:
        # What is in FP32 is so for its precision.
        exact = torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
        with torch.cuda.stream(self._streams[0]), exact:
            yield
