"""A stage with explicit Q/DQ nodes, by ONNX Runtime's quantiser, placed as TensorRT wants them."""

import contextlib
import io
import logging
import tempfile
from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnxruntime import quantization

from bev_perception.arrays import Array
from bev_perception.engines.model_folder import Stage

Example = Mapping[str, Array]
_OPSET = 19  # The first whose Q/DQ take FP16.
_PERCENTILE = 99.999
_OPTIONS = {
    "ActivationSymmetric": True,
    "WeightSymmetric": True,
    "AddQDQPairToWeight": True,
    "QuantizeBias": False,
    "OpTypesToExcludeOutputQuantization": ["Conv"],
}


class CalibratedStage:
    def __init__(self, stage: Stage, examples: Sequence[Example]) -> None:
        self.float_model = model = onnx.load(stage.onnx_path)
        for each in (*model.opset_import, *(i for f in model.functions for i in f.opset_import)):
            each.version = each.version if each.domain else _OPSET
        self.layers = _large_convolutions(model.graph, stage)
        """The names of those that can be quantised."""
        if self.layers:
            self._ranges = _ranges(model, examples)

    def quantised(self, layers: Collection[str]) -> onnx.ModelProto:
        """Symmetric INT8: by tensor for each layer's input, and by channel for its weights."""
        model = onnx.shape_inference.infer_shapes(self.float_model)
        residuals = _residual_inputs(model.graph, layers)
        int8 = quantization.QuantType.QInt8
        with _quietly():
            quantiser = quantization.QDQQuantizer(
                model,
                True,
                False,
                int8,
                int8,
                deepcopy(self._ranges),
                list(layers),
                [],
                ["Conv"],
                _OPTIONS,
            )
            for name in residuals:
                quantiser.quantize_activation_tensor(name)
            quantiser.quantize_model()
        quantiser.model.topological_sort()
        model = quantiser.model.model
        del model.graph.value_info[:]
        _round_scales(model.graph)
        # The quantiser lists its own domain, of which nothing is used.
        for each in [each for each in model.opset_import if each.domain == "com.microsoft"]:
            model.opset_import.remove(each)
        return model


@contextlib.contextmanager
def _quietly() -> Any:
    """The quantiser prints its progress, and logs to the root."""
    logging.disable(logging.WARNING)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)


def _large_convolutions(graph: onnx.GraphProto, stage: Stage) -> list[str]:
    """Those on feature maps, with enough channels for INT8 tensor cores. So never a first layer."""
    weights = {tensor.name: tensor.dims for tensor in graph.initializer}
    maps, names = {name for name, port in stage.signature.inputs.items() if not port.precise}, []
    for node in graph.node:
        if maps.intersection(node.input):
            maps.update(node.output)
            if node.op_type == "Conv" and min(weights[node.input[1]][:2]) >= 16:
                names.append(node.name)
    return names


def _ranges(model: onnx.ModelProto, examples: Sequence[Example]) -> Any:
    with tempfile.TemporaryDirectory() as scratch, _quietly():
        onnx.save(model, source := Path(scratch, "float.onnx"))
        calibrator = quantization.create_calibrator(
            source,
            ["Conv", "Add"],
            str(Path(scratch, "watched.onnx")),
            quantization.CalibrationMethod.Percentile,
            extra_options={"symmetric": True, "percentile": _PERCENTILE},
        )
        for example in examples:  # One at a time, since it keeps all tensors until it has counted.
            calibrator.collect_data(SimpleNamespace(get_next=iter([example, None]).__next__))
        return calibrator.compute_data()


def _residual_inputs(graph: onnx.GraphProto, layers: Collection[str]) -> list[str]:
    """With only these quantised, TensorRT fuses a convolution, its addition and the ReLU."""
    producers = {node.output[0]: node for node in graph.node}
    before_relu, residuals = {node.input[0] for node in graph.node if node.op_type == "Relu"}, []
    for node in graph.node:
        if node.op_type == "Add" and node.output[0] in before_relu:
            main = producers.get(node.input[0])
            if main is not None and main.name in layers:
                residuals.append(node.input[1])
    return residuals


def _round_scales(graph: onnx.GraphProto) -> None:
    """Up to what FP16 holds, so that the CPU and the GPU quantise alike, and none becomes zero."""
    scales = {node.input[1] for node in graph.node if node.op_type == "QuantizeLinear"}
    for tensor in (each for each in graph.initializer if each.name in scales):
        exact = numpy_helper.to_array(tensor)
        half = exact.astype(np.float16)
        half = np.where(half < exact, np.nextafter(half, np.float16(np.inf)), half)
        tensor.CopyFrom(numpy_helper.from_array(half.astype(np.float32), tensor.name))
