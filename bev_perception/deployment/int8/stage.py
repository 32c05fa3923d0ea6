"""A stage with explicit Q/DQ nodes, by ONNX Runtime's quantiser, placed as TensorRT wants them."""

import contextlib
import io
import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnxruntime import quantization

from bev_perception.arrays import Array
from bev_perception.engines.model_folder import Stage
from bev_perception.scratch import scratch_folder

Example = Mapping[str, Array]
"""The inputs of one run of a stage, by name."""

_OPSET = 19  # It is the first whose Q/DQ nodes take FP16.
_PERCENTILE = 99.999
"""The percentile of a tensor's magnitudes that its INT8 range covers."""
_FEWEST_CHANNELS = 16
"""The fewest input and output channels that are enough for INT8 tensor cores."""
_QUANTISER_OPTIONS = {
    "ActivationSymmetric": True,
    "WeightSymmetric": True,
    "AddQDQPairToWeight": True,
    "QuantizeBias": False,
    "OpTypesToExcludeOutputQuantization": ["Conv"],
}


class CalibratedStage:
    """A float stage, with the range that each of its tensors has over some examples."""

    def __init__(self, stage: Stage, examples: Sequence[Example]) -> None:
        self.float_model = onnx.load(stage.onnx_path)
        _raise_opset(self.float_model)
        self.layers = _large_convolutions(self.float_model.graph, stage)
        """The names of the layers that can be quantised."""
        if self.layers:
            self._ranges = _measure_ranges(self.float_model, examples)

    def quantised(self, layers: Collection[str]) -> onnx.ModelProto:
        """Return the stage with these layers in symmetric INT8.

        A layer has one scale for its input, and one for each channel of its weights.
        """
        model = onnx.shape_inference.infer_shapes(self.float_model)
        residuals = _residual_inputs(model.graph, layers)
        with _quietly():
            quantiser = quantization.QDQQuantizer(
                model,
                per_channel=True,
                reduce_range=False,
                weight_qType=quantization.QuantType.QInt8,
                activation_qType=quantization.QuantType.QInt8,
                tensors_range=deepcopy(self._ranges),
                nodes_to_quantize=list(layers),
                nodes_to_exclude=[],
                op_types_to_quantize=["Conv"],
                extra_options=_QUANTISER_OPTIONS,
            )
            for name in residuals:
                quantiser.quantize_activation_tensor(name)
            quantiser.quantize_model()
        quantiser.model.topological_sort()

        model = quantiser.model.model
        del model.graph.value_info[:]
        _round_scales_up(model.graph)
        # The quantiser lists its own domain, of which nothing is used.
        for opset in list(model.opset_import):
            if opset.domain == "com.microsoft":
                model.opset_import.remove(opset)
        return model


def _raise_opset(model: onnx.ModelProto) -> None:
    """Set the version of ONNX's own domain, in the model and in each of its functions."""
    opsets = list(model.opset_import)
    for function in model.functions:
        opsets.extend(function.opset_import)
    for opset in opsets:
        if not opset.domain:
            opset.version = _OPSET


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Silence the quantiser, which prints its progress and logs to the root logger."""
    logging.disable(logging.WARNING)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)


def _large_convolutions(graph: onnx.GraphProto, stage: Stage) -> list[str]:
    """Return the names of the convolutions on feature maps that have enough channels for INT8.

    So a network's first layer is never among them.
    """
    weight_shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
    feature_maps = {name for name, port in stage.signature.inputs.items() if not port.precise}
    names = []
    for node in graph.node:
        if not feature_maps.intersection(node.input):
            continue
        feature_maps.update(node.output)
        if node.op_type == "Conv":
            outputs, inputs = weight_shapes[node.input[1]][:2]
            if min(outputs, inputs) >= _FEWEST_CHANNELS:
                names.append(node.name)
    return names


class _OneExample:
    """A reader of calibration data for ONNX Runtime, which gives one example and then None."""

    def __init__(self, example: Example) -> None:
        self._remaining = iter([example])

    def get_next(self) -> Example | None:
        return next(self._remaining, None)


def _measure_ranges(model: onnx.ModelProto, examples: Sequence[Example]) -> Any:
    """Run the examples, and return the range of each tensor of the convolutions and additions."""
    with scratch_folder() as scratch, _quietly():
        float_path = Path(scratch, "float.onnx")
        onnx.save(model, float_path)
        calibrator = quantization.create_calibrator(
            float_path,
            op_types_to_calibrate=["Conv", "Add"],
            augmented_model_path=str(Path(scratch, "watched.onnx")),
            calibrate_method=quantization.CalibrationMethod.Percentile,
            extra_options={"symmetric": True, "percentile": _PERCENTILE},
        )
        # The calibrator keeps all tensors until it has counted them, so it gets one at a time.
        for example in examples:
            calibrator.collect_data(_OneExample(example))
        return calibrator.compute_data()


def _residual_inputs(graph: onnx.GraphProto, layers: Collection[str]) -> list[str]:
    """Return the tensors that are added to the outputs of these layers, just before a ReLU.

    If only that side of the addition is quantised, TensorRT fuses it with the layer and the ReLU.
    """
    producers = {node.output[0]: node for node in graph.node}
    relu_inputs = {node.input[0] for node in graph.node if node.op_type == "Relu"}
    residuals = []
    for node in graph.node:
        if node.op_type == "Add" and node.output[0] in relu_inputs:
            convolved, residual = node.input
            if convolved in producers and producers[convolved].name in layers:
                residuals.append(residual)
    return residuals


def _round_scales_up(graph: onnx.GraphProto) -> None:
    """Round each scale up to what FP16 holds.

    The CPU and the GPU then quantise alike, and no scale becomes zero.
    """
    scale_names = {node.input[1] for node in graph.node if node.op_type == "QuantizeLinear"}
    for tensor in graph.initializer:
        if tensor.name not in scale_names:
            continue
        exact = numpy_helper.to_array(tensor)
        nearest = exact.astype(np.float16)
        next_above = np.nextafter(nearest, np.float16(np.inf))
        rounded = np.where(nearest < exact, next_above, nearest)
        tensor.CopyFrom(numpy_helper.from_array(rounded.astype(np.float32), tensor.name))
