"""The `onnxruntime` engine, which runs stages on the CPU in FP32."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException

from bev_perception.compute.program import Buffer, Program, Step
from bev_perception.engines.model_folder import Stage
from bev_perception.errors import PerceptionError

if TYPE_CHECKING:
    from bev_perception.compute.gpu import CudaStream


def open_session(model: Path | bytes, *, int8: bool = False) -> Any:
    """Open an ONNX file or a serialised graph on the CPU. Set `int8` if it has Q/DQ nodes."""
    # ONNX Runtime may have been imported before this package could turn its telemetry off.
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    # A spinning thread pool would take cores from the other stages, and from decoding.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if int8:
        # ONNX Runtime's own INT8 kernels round elsewhere than TensorRT's, and saturate on some
        # CPUs. Without them, it runs each Q/DQ node as written.
        options.add_session_config_entry("session.disable_quant_qdq", "1")
    try:
        content: Path | bytes = model
        if isinstance(model, Path) and not str(model).isprintable():
            content = model.read_bytes()  # ONNX Runtime takes only paths that are UTF-8.
        return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower class.
        source = model if isinstance(model, Path) else "A graph"
        raise PerceptionError(f"{source} cannot be loaded: {error}") from error


class OnnxRuntimeEngine:
    """An engine with one ONNX Runtime session for each stage that it binds."""

    name = "onnxruntime"
    version: str = onnxruntime.__version__
    gpu: CudaStream | None = None

    def bind(
        self, stage: Stage, inputs: Mapping[str, Buffer], outputs: Mapping[str, Buffer]
    ) -> Step:
        """Return a step that runs the stage on `inputs` and copies its results to `outputs`."""
        session = open_session(stage.onnx_path, int8=stage.signature.int8)

        def run() -> None:
            try:
                results = session.run(list(outputs), dict(inputs))
            except (InvalidArgument, ValueError) as error:  # An input or a name is not the graph's.
                raise stage.misfit(" ".join(str(error).split()).rstrip(".")) from error
            except (Fail, RuntimeException) as error:
                raise PerceptionError(f"{stage.onnx_path} cannot be run: {error}") from error
            for (name, buffer), result in zip(outputs.items(), results, strict=True):
                if result.shape != buffer.shape:  # Writing would broadcast some wrong shapes.
                    raise stage.misfit(f"{name!r} is {result.shape}, and should be {buffer.shape}")
                Program.write(buffer, result)

        return run
