"""Runs an ONNX graph with PyTorch, fusing convolutions with the additions and ReLUs after them."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor

from bev_perception.engines.torch_kernels import Kernels
from bev_perception.engines.torch_operators import (
    convolve_add_relu,
    operator,
)


class _Call(NamedTuple):
    function: Callable[..., Tensor]
    inputs: list[str]
    output: str


class TorchGraph:
    def __init__(self, graph: onnx.GraphProto, device: str, kernels: Kernels) -> None:
        self._outputs = [port.name for port in graph.output]
        self._constants: dict[str, Any] = {"": None}
        coordinates = {n for node in graph.node if node.op_type == "Resize" for n in node.input[1:]}
        for tensor in graph.initializer:
            values = numpy_helper.to_array(tensor)
            if values.dtype.kind == "i" or tensor.name in coordinates:
                self._constants[tensor.name] = values.tolist()
            else:
                layout = torch.channels_last if values.ndim == 4 else torch.contiguous_format
                weights = torch.tensor(values, device=device)
                self._constants[tensor.name] = weights.contiguous(memory_format=layout)
        self._calls = _fused_calls(graph, self._constants, kernels)
        self._last_reader = {name: call for call in self._calls for name in call.inputs}

    def __call__(self, inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor]) -> None:
        values = (
            self._constants | dict(inputs) | {f"{name}.target": outputs[name] for name in outputs}
        )
        for call in self._calls:
            values[call.output] = call.function(*(values[name] for name in call.inputs))
            for name in set(call.inputs).difference(self._outputs):
                if self._last_reader[name] is call:
                    del values[name]
        for name, target in outputs.items():
            if values[name].data_ptr() != target.data_ptr():
                target.copy_(values[name])


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {field.name: helper.get_attribute_value(field) for field in node.attribute}


def _fused_calls(
    graph: onnx.GraphProto, constants: dict[str, Any], kernels: Kernels
) -> list[_Call]:
    """Adds the constants that fusion makes."""
    readers = Counter(name for node in graph.node for name in node.input)
    readers.update(ports := {port.name for port in graph.output})
    only_read_once = {node.output[0]: node for node in graph.node if readers[node.output[0]] == 1}

    def producer(name: str, op_type: str) -> onnx.NodeProto | None:
        node = only_read_once.get(name)
        return node if node is not None and node.op_type == op_type else None

    calls: dict[str, _Call] = {}
    biased = {n.output[0] for n in graph.node if n.op_type == "Conv" and len(n.input) == 3}
    for node in graph.node:
        output = node.output[0]
        function = operator(node.op_type, _attributes(node), kernels)
        calls[output] = _Call(function, list(node.input), output)
        # The last layer writes where its result is wanted, if it can.
        if output in ports and node.op_type == "MatMul":
            calls[output].inputs.append(f"{output}.target")
        if output in ports and node.op_type == "Transpose" and node.input[0] in biased:
            calls[node.input[0]].inputs.append(f"{output}.target")
        if node.op_type != "Relu":
            continue
        if norm := producer(node.input[0], "GroupNorm"):
            calls[output] = _Call(kernels.group_norm_relu, list(norm.input), output)
            del calls[norm.output[0]]
        addition = producer(node.input[0], "Add")
        terms = list(addition.input) if addition else [node.input[0], ""]
        for term, residual in (terms, terms[::-1]):
            if convolution := producer(term, "Conv"):
                operands = [*convolution.input, ""][:3]
                # A plain convolution adds its bias in a second pass, and a fused one for free.
                if (skip := producer(residual, "Conv")) and len(skip.input) == 3 and operands[2]:
                    biases = operands[2], skip.input[2]
                    operands[2] = f"{output}.bias"
                    constants[operands[2]] = constants[biases[0]] + constants[biases[1]]
                    calls[residual].inputs.pop()
                fused = convolve_add_relu(_attributes(convolution))
                calls[output] = _Call(fused, [*operands, residual], output)
                for absorbed in {term, node.input[0]}:
                    del calls[absorbed]
                break
    return list(calls.values())
