"""What quantising each layer alone costs a stage's outputs, and which layers fit a budget."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import NodeProto, helper

from bev_perception.arrays import Array
from bev_perception.deployment.int8.stage import CalibratedStage, Example
from bev_perception.engines.onnxruntime_engine import open_session

# These are added to each channel's variance, so that a nearly constant one does not dominate.
_SHARE_OF_MEAN_VARIANCE = 1e-3
_LEAST_VARIANCE = 1e-12


def layer_errors(stage: CalibratedStage, example: Example) -> dict[str, float]:
    """Return the error of the stage's outputs when only one layer is quantised, for each layer.

    Each channel's error is measured as a share of that channel's own variation.
    """
    model = _switchable_model(stage)
    session = open_session(model.SerializeToString(), int8=True)

    def run(quantised_layer: str | None) -> list[Array]:
        switches = {
            _switch_name(layer): np.array(layer == quantised_layer) for layer in stage.layers
        }
        return session.run(None, {**example, **switches})

    exact = run(None)
    return {layer: _relative_error(exact, run(layer)) for layer in stage.layers}


def robust_layers(errors: dict[str, float], budget: float) -> list[str]:
    """Return as many of the least sensitive layers as fit the budget.

    Their errors are taken to be independent, so they add as squares.
    """
    least_first = sorted(errors, key=lambda layer: errors[layer])
    squares = [errors[layer] ** 2 for layer in least_first]
    running_totals = np.sqrt(np.cumsum(squares))
    count = np.count_nonzero(running_totals <= budget)
    return least_first[:count]


def _relative_error(exact_outputs: Sequence[Array], actual_outputs: Sequence[Array]) -> float:
    """Return the root of the mean share of each channel's variance that its squared error makes."""
    shares = []
    for exact, actual in zip(exact_outputs, actual_outputs, strict=True):
        rows = exact.reshape(-1, exact.shape[-1])
        # A single row has no variance, so its own squares serve instead.
        variance = rows.var(axis=0) if len(rows) > 1 else np.square(rows[0])
        floored_variance = variance + _SHARE_OF_MEAN_VARIANCE * variance.mean() + _LEAST_VARIANCE
        squared_error = np.square(actual - exact).reshape(rows.shape).mean(axis=0)
        shares.append((squared_error / floored_variance).mean())
    return float(np.sqrt(np.mean(shares)))


def _switch_name(layer: str) -> str:
    return f"{layer}.on"


def _switchable_model(stage: CalibratedStage) -> onnx.ModelProto:
    """Return the float model with a switch for each layer, an input that quantises its operands.

    One session then serves to measure every layer.
    """
    quantised = stage.quantised(stage.layers).graph
    producers = {node.output[0]: node for node in quantised.node}
    quantised_operands = {node.name: node.input for node in quantised.node}

    model = onnx.ModelProto()
    model.CopyFrom(stage.float_model)
    graph = model.graph
    nodes = []
    for node in graph.node:
        if node.name in stage.layers:
            switch = _switch_name(node.name)
            graph.input.append(helper.make_tensor_value_info(switch, onnx.TensorProto.BOOL, ()))
            for position, exact in enumerate(node.input[:2]):  # The bias stays in float.
                dequantise = producers[quantised_operands[node.name][position]]
                chosen = f"{node.name}.{position}"
                nodes += _switched_operand(exact, dequantise, switch, chosen)
                node.input[position] = chosen
        nodes.append(node)
    del graph.node[:]
    graph.node.extend(nodes)

    # The new nodes read the scales and zero points of the quantised model.
    used = {name for node in nodes for name in node.input}
    lacking = used - {tensor.name for tensor in graph.initializer}
    graph.initializer.extend(tensor for tensor in quantised.initializer if tensor.name in lacking)
    return model


def _switched_operand(
    exact: str, dequantise: NodeProto, switch: str, chosen: str
) -> list[NodeProto]:
    """Return nodes that copy `exact` to `chosen`, and round it if `switch` is on.

    They take the scale and the zero point of `dequantise`.
    """
    scale_and_zero = dequantise.input[1:]
    attributes = {field.name: field.i for field in dequantise.attribute}
    integers = f"{chosen}.q"
    rounded = f"{chosen}.dq"
    return [
        helper.make_node("QuantizeLinear", [exact, *scale_and_zero], [integers], **attributes),
        helper.make_node("DequantizeLinear", [integers, *scale_and_zero], [rounded], **attributes),
        helper.make_node("Where", [switch, rounded, exact], [chosen]),
    ]
