"""Measures what quantising each layer alone costs a stage's outputs."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import helper

from bev_perception.arrays import Array
from bev_perception.deployment.int8.stage import CalibratedStage, Example
from bev_perception.engines.onnxruntime_engine import open_session


def layer_errors(stage: CalibratedStage, example: Example) -> dict[str, float]:
    """By layer: the error of the outputs' channels, as a share of each one's own variation."""
    session = open_session(_switchable(stage).SerializeToString(), int8=True)

    def run(layer: str | None) -> list[Array]:
        switches = {f"{name}.on": np.array(name == layer) for name in stage.layers}
        return session.run(None, {**example, **switches})

    exact = run(None)
    return {layer: _error(exact, run(layer)) for layer in stage.layers}


def robust_layers(errors: dict[str, float], budget: float) -> list[str]:
    """As many as fit the budget, given that independent errors add as squares."""
    ordered = sorted(errors, key=errors.__getitem__)
    totals = np.sqrt(np.cumsum([errors[layer] ** 2 for layer in ordered]))
    return ordered[: np.count_nonzero(totals <= budget)]


def _error(exact: Sequence[Array], actual: Sequence[Array]) -> float:
    shares = []
    for a, b in zip(exact, actual, strict=True):
        rows = a.reshape(-1, a.shape[-1])
        variance = rows.var(axis=0) if len(rows) > 1 else np.square(rows[0])
        squares = np.square(b - a).reshape(rows.shape).mean(axis=0)
        shares.append((squares / (variance + 1e-3 * variance.mean() + 1e-12)).mean())
    return float(np.sqrt(np.mean(shares)))


def _switchable(stage: CalibratedStage) -> onnx.ModelProto:
    """The float model, in which an input for each layer chooses its quantised operands instead."""
    model, quantised = onnx.ModelProto(), stage.quantised(stage.layers).graph
    model.CopyFrom(stage.float_model)
    graph, producers = model.graph, {node.output[0]: node for node in quantised.node}
    operands = {node.name: node.input for node in quantised.node}
    nodes = []
    for node in graph.node:
        if node.name in stage.layers:
            switch = f"{node.name}.on"
            graph.input.append(helper.make_tensor_value_info(switch, onnx.TensorProto.BOOL, ()))
            for place, exact in enumerate(node.input[:2]):
                dequantise, name = producers[operands[node.name][place]], f"{node.name}.{place}"
                scale, axis = dequantise.input[1:], {a.name: a.i for a in dequantise.attribute}
                nodes += [
                    helper.make_node("QuantizeLinear", [exact, *scale], [f"{name}.q"], **axis),
                    helper.make_node(
                        "DequantizeLinear", [f"{name}.q", *scale], [f"{name}.dq"], **axis
                    ),
                    helper.make_node("Where", [switch, f"{name}.dq", exact], [name]),
                ]
                node.input[place] = name
        nodes.append(node)
    del graph.node[:]
    graph.node.extend(nodes)
    scales = {name for node in nodes for name in node.input} - {t.name for t in graph.initializer}
    graph.initializer.extend(tensor for tensor in quantised.initializer if tensor.name in scales)
    return model
