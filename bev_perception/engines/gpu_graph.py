"""The graph that both GPU engines run: a stage with the batch and precision of its buffers."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper, numpy_helper

from bev_perception.compute.program import Buffer
from bev_perception.engines.model_folder import Stage
from bev_perception.errors import PerceptionError


class Layout(NamedTuple):
    batch: int
    half: bool = True
    shapes: tuple[tuple[str, tuple[int, ...]], ...] = ()
    """Of the inputs. By default, those of the signature."""

    @classmethod
    def of(cls, inputs: Mapping[str, Buffer], outputs: Mapping[str, Buffer]) -> "Layout":
        buffer, shapes = next(iter(outputs.values())), ((n, b.shape[1:]) for n, b in inputs.items())
        return cls(buffer.shape[0], buffer.dtype == np.float16, tuple(shapes))


def gpu_graph(stage: Stage, layout: Layout) -> onnx.ModelProto:
    try:
        model = onnx.load(stage.onnx_path)
    except DecodeError as error:
        raise PerceptionError(f"{stage.onnx_path} cannot be loaded: {error}") from error
    graph = model.graph
    ports = stage.signature.inputs | stage.signature.outputs
    half = {name for name, port in ports.items() if layout.half and not port.precise}
    del graph.value_info[:]
    for port in graph.input:
        shape = dict(layout.shapes).get(port.name, ports[port.name].shape)
        for side, size in zip(port.type.tensor_type.shape.dim[1:], shape, strict=True):
            side.dim_value = size
    for port in (*graph.input, *graph.output):
        port.type.tensor_type.shape.dim[0].dim_value = layout.batch
        if port.name in half:
            port.type.tensor_type.elem_type = TensorProto.FLOAT16
    _spread_half(graph, half & stage.signature.inputs.keys())
    return model


def _spread_half(graph: onnx.GraphProto, half: set[str]) -> None:
    """Whatever depends on a tensor of `half` becomes FP16, and so do its other operands."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    nodes: list[onnx.NodeProto] = []
    to_halve: dict[str, TensorProto] = {}
    for node in graph.node:
        # A cast between a layer and its quantised weights would keep TensorRT from fusing them.
        of_weights = bool(half) and node.op_type == "QuantizeLinear" and node.input[0] in constants
        if of_weights or half.intersection(node.input):
            # Resize's other inputs are coordinates, which ONNX wants in FP32.
            operands = node.input[:1] if node.op_type == "Resize" else list(node.input)
            for position, name in enumerate(operands):
                constant = constants.get(name)
                if not name or name in half:
                    continue
                if constant is not None and constant.data_type != TensorProto.FLOAT:
                    continue
                node.input[position] = copy = f"{name}.half"
                if copy in half:
                    continue
                half.add(copy)
                if constant is None:
                    nodes.append(helper.make_node("Cast", [name], [copy], to=TensorProto.FLOAT16))
                else:
                    to_halve[copy] = constant
            half.update(node.output)
        nodes.append(node)
    with ThreadPoolExecutor() as threads:  # NumPy converts one value at a time.
        constants |= zip(to_halve, threads.map(_halved, to_halve, to_halve.values()), strict=True)
    used = {name for node in nodes for name in node.input}
    del graph.node[:], graph.initializer[:]
    graph.node.extend(nodes)
    graph.initializer.extend(tensor for name, tensor in constants.items() if name in used)


def _halved(name: str, tensor: TensorProto) -> TensorProto:
    return numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), name)
