"""An ONNX graph as PyTorch calls, with convolutions fused with the layers after them."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import onnx
from onnx import helper
from torch import Tensor

from bev_perception.engines.torch_kernels import Kernels, stem_weights
from bev_perception.engines.torch_operators import convolve_add_relu, operator, window


class Call(NamedTuple):
    function: Callable[..., Tensor]
    inputs: list[str]
    output: str


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {field.name: helper.get_attribute_value(field) for field in node.attribute}


def fused_calls(graph: onnx.GraphProto, constants: dict[str, Any], kernels: Kernels) -> list[Call]:
    """Adds the constants that fusion makes."""
    readers = Counter(name for node in graph.node for name in node.input)
    readers.update(ports := {port.name for port in graph.output})
    only_read_once = {node.output[0]: node for node in graph.node if readers[node.output[0]] == 1}

    def producer(name: str, op_type: str) -> onnx.NodeProto | None:
        node = only_read_once.get(name)
        return node if node is not None and node.op_type == op_type else None

    calls: dict[str, Call] = {}
    biased = {n.output[0] for n in graph.node if n.op_type == "Conv" and len(n.input) == 3}
    for node in graph.node:
        output = node.output[0]
        function = operator(node.op_type, _attributes(node), kernels)
        calls[output] = Call(function, list(node.input), output)
        # The last layer writes where its result is wanted, if it can.
        if output in ports and node.op_type == "MatMul":
            calls[output].inputs.append(f"{output}.target")
        if output in ports and node.op_type == "Transpose" and node.input[0] in biased:
            calls[node.input[0]].inputs.append(f"{output}.target")
        relu = producer(node.input[0], "Relu") if node.op_type == "MaxPool" else None
        if relu and (first := producer(relu.input[0], "Conv")) and _is_stem(first, node, constants):
            unfused = calls.pop(relu.output[0]).function
            constants[f"{output}.weights"] = stem_weights(constants[first.input[1]])
            stem = partial(_stem, kernels, unfused, function)
            calls[output] = Call(stem, [*first.input, f"{output}.weights"], output)
        if node.op_type != "Relu":
            continue
        if norm := producer(node.input[0], "GroupNorm"):
            calls[output] = Call(kernels.group_norm_relu, list(norm.input), output)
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
                calls[output] = Call(fused, [*operands, residual], output)
                for absorbed in {term, node.input[0]}:
                    del calls[absorbed]
                break
    return list(calls.values())


def _is_stem(convolution: onnx.NodeProto, pool: onnx.NodeProto, constants: dict[str, Any]) -> bool:
    strides_and_pads = [window(_attributes(node))[:2] for node in (convolution, pool)]
    return (
        len(convolution.input) == 3
        and constants[convolution.input[1]].shape == (64, 3, 7, 7)
        and _attributes(pool)["kernel_shape"] == [3, 3]
        and strides_and_pads == [([2, 2], [3, 3]), ([2, 2], [1, 1])]
    )


def _stem(
    kernels: Kernels,
    convolve: Callable[..., Tensor],
    pool: Callable[..., Tensor],
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    packed: Tensor,
) -> Tensor:
    pooled = kernels.stem(x, packed, bias)
    return pool(convolve(x, weight, bias, None)) if pooled is None else pooled
