"""The graph that both GPU engines run: a stage with the sizes and precision of its buffers."""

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
    """The sizes and the precision at which a stage is to run."""

    batch: int
    half: bool = True
    """Whether feature maps are in FP16, rather than FP32."""
    shapes: tuple[tuple[str, tuple[int, ...]], ...] = ()
    """Each input's name and its shape without the batch axis. The default is the signature's."""

    @classmethod
    def of(cls, inputs: Mapping[str, Buffer], outputs: Mapping[str, Buffer]) -> "Layout":
        """Return the layout of the buffers that a stage is bound to."""
        output = next(iter(outputs.values()))
        shapes = tuple((name, buffer.shape[1:]) for name, buffer in inputs.items())
        return cls(batch=output.shape[0], half=output.dtype == np.float16, shapes=shapes)


def gpu_graph(stage: Stage, layout: Layout) -> onnx.ModelProto:
    """Load a stage's ONNX file, and give it the sizes and the precision of the layout."""
    try:
        model = onnx.load(stage.onnx_path)
    except DecodeError as error:
        raise PerceptionError(f"{stage.onnx_path} cannot be loaded: {error}") from error
    graph = model.graph
    _require_fitting_ports(stage, graph, layout.batch)
    del graph.value_info[:]  # The types and shapes of inner tensors are about to change.

    ports = stage.signature.inputs | stage.signature.outputs
    given_shapes = dict(layout.shapes)
    for tensor in graph.input:
        shape = given_shapes.get(tensor.name, ports[tensor.name].shape)
        for axis, size in zip(tensor.type.tensor_type.shape.dim[1:], shape, strict=True):
            axis.dim_value = size

    half_ports = {name for name, port in ports.items() if layout.half and not port.precise}
    for tensor in (*graph.input, *graph.output):
        tensor.type.tensor_type.shape.dim[0].dim_value = layout.batch
        if tensor.name in half_ports:
            tensor.type.tensor_type.elem_type = TensorProto.FLOAT16
    _spread_half(graph, half_ports & stage.signature.inputs.keys())
    return model


def _require_fitting_ports(stage: Stage, graph: onnx.GraphProto, batch: int) -> None:
    """Raise unless the graph declares the signature's ports. An engine would overrun a buffer."""
    signature = stage.signature
    for tensors, ports in (graph.input, signature.inputs), (graph.output, signature.outputs):
        names = sorted(tensor.name for tensor in tensors)
        if names != sorted(ports):
            raise stage.misfit(f"it has {names}, and should have {sorted(ports)}")
        for tensor in tensors:
            axes = tensor.type.tensor_type.shape.dim
            declared = tuple(axis.dim_value or None for axis in axes)  # None is any size.
            wanted = (batch, *ports[tensor.name].shape)
            sizes_fit = all(
                size in (None, due) for size, due in zip(declared, wanted, strict=False)
            )
            if len(declared) != len(wanted) or not sizes_fit:
                raise stage.misfit(f"{tensor.name!r} is {declared}, and should be {wanted}")


def _spread_half(graph: onnx.GraphProto, half_inputs: set[str]) -> None:
    """Turn every node that depends on an FP16 input into FP16, with its other operands."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    half_tensors = set(half_inputs)
    constants_to_halve: dict[str, TensorProto] = {}
    nodes: list[onnx.NodeProto] = []

    def in_half(name: str) -> str:
        """Return the name of an operand's FP16 form, and arrange for that form if it is new."""
        constant = constants.get(name)
        if not name or name in half_tensors:
            return name
        if constant is not None and constant.data_type != TensorProto.FLOAT:
            return name
        half_name = f"{name}.half"
        if half_name not in half_tensors:
            half_tensors.add(half_name)
            if constant is None:
                nodes.append(helper.make_node("Cast", [name], [half_name], to=TensorProto.FLOAT16))
            else:
                constants_to_halve[half_name] = constant
        return half_name

    for node in graph.node:
        # A cast between a layer and its quantised weights would keep TensorRT from fusing them.
        quantises_weights = node.op_type == "QuantizeLinear" and node.input[0] in constants
        if half_tensors.intersection(node.input) or (half_inputs and quantises_weights):
            # Resize's other inputs are coordinates, which ONNX wants in FP32.
            operands = node.input[:1] if node.op_type == "Resize" else list(node.input)
            for position, name in enumerate(operands):
                node.input[position] = in_half(name)
            half_tensors.update(node.output)
        nodes.append(node)

    constants |= _halved(constants_to_halve)
    used = {name for node in nodes for name in node.input}
    del graph.node[:]
    del graph.initializer[:]
    graph.node.extend(nodes)
    graph.initializer.extend(tensor for name, tensor in constants.items() if name in used)


def _halved(constants: Mapping[str, TensorProto]) -> dict[str, TensorProto]:
    """Return an FP16 copy of each constant, which takes its key as its name."""

    def halve(name: str) -> TensorProto:
        values = numpy_helper.to_array(constants[name])
        return numpy_helper.from_array(values.astype(np.float16), name)

    with ThreadPoolExecutor() as threads:  # NumPy converts one value at a time.
        return dict(zip(constants, threads.map(halve, constants), strict=True))
