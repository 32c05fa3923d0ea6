"""An ONNX graph as PyTorch calls, with convolutions fused with the layers after them."""

from collections import Counter
from collections.abc import Callable, Collection
from functools import partial
from itertools import dropwhile
from typing import Any, NamedTuple

import onnx
import torch
from onnx import NodeProto as Node
from onnx import helper
from torch import Tensor

from bev_perception.engines.pytorch import junction
from bev_perception.engines.pytorch.kernels import Kernels, stem_weights
from bev_perception.engines.pytorch.operators import operator, window
from bev_perception.engines.pytorch.taps import (
    RectifiedConvolution,
    TapConvolution,
    quicker_by_taps,
)

_STEM = ((64, 3, 7, 7), [3, 3]), [([2, 2], [3, 3], [1, 1]), ([2, 2], [1, 1], [1, 1])]
"""The sizes of its convolution and pooling, and the stride, padding and dilation of each."""


class Call(NamedTuple):
    function: Callable[..., Tensor]
    inputs: list[str]
    output: str


def _attributes(node: Node) -> dict[str, Any]:
    return {field.name: helper.get_attribute_value(field) for field in node.attribute}


def fused_calls(graph: onnx.GraphProto, constants: dict[str, Any], kernels: Kernels) -> list[Call]:
    """Adds the constants that fusion makes."""
    fusion = _Fusion(graph, constants, kernels)
    for node in graph.node:
        fusion.add(node)
    return list(fusion.calls.values())


class _Fusion:
    """Each node becomes a call, which may take over those of the nodes before it."""

    def __init__(self, graph: onnx.GraphProto, constants: dict[str, Any], kernels: Kernels) -> None:
        self._constants, self._kernels = constants, kernels
        self._ports = {port.name for port in graph.output}
        readers = Counter([*self._ports, *(name for node in graph.node for name in node.input)])
        self._read_once = {n.output[0]: n for n in graph.node if readers[n.output[0]] == 1}
        self._before_relu = {node.input[0] for node in graph.node if node.op_type == "Relu"}
        self._can_target: set[str] = set()
        self._rectified: dict[str, Node] = {}
        """The convolution of each call that adds and rectifies."""
        self.calls: dict[str, Call] = {}

    def add(self, node: Node) -> None:
        output, source = node.output[0], node.input[0]
        function = operator(node.op_type, _attributes(node), self._kernels)
        self.calls[output] = Call(function, list(node.input), output)
        # The last layer writes where its result is wanted, if it can.
        match node.op_type:
            case "MatMul" if output in self._ports:
                self.calls[output].inputs.append(f"{output}.target")
            case "Transpose" if output in self._ports and source in self._can_target:
                self.calls[source].inputs.append(f"{output}.target")
            case "Conv" if not self._by_taps(node) and len(node.input) == 3:
                self._can_target.add(output)
            case "MaxPool":
                self._stem(node)
            case "Relu":
                self._relu(source, output)

    def _producer(self, name: str, op_type: str) -> Node | None:
        """If nothing else reads it."""
        node = self._read_once.get(name)
        return node if node is not None and node.op_type == op_type else None

    def _relu(self, source: str, output: str) -> None:
        calls = self.calls
        if norm := self._producer(source, "GroupNorm"):
            calls[output] = Call(self._kernels.group_norm_relu, list(norm.input), output)
            del calls[source]
        elif source in self._read_once and self._is_by_taps(source):
            calls[output] = calls.pop(source)._replace(output=output)
        addition = self._producer(source, "Add")
        terms = list(addition.input) if addition else [source, ""]
        for term, residual in (terms, terms[::-1]):
            convolution = self._producer(term, "Conv")
            if convolution and term in calls and not self._is_by_taps(term):
                operands = [*convolution.input, ""][:3]
                # A plain convolution adds its bias in a second pass, and a fused one for free.
                skip = self._producer(residual, "Conv")
                if skip and len(skip.input) == 3 and operands[2]:
                    both = self._constants[operands[2]] + self._constants[skip.input[2]]
                    self._constants[f"{output}.bias"], operands[2] = both, f"{output}.bias"
                    calls[residual].inputs.pop()
                fused = RectifiedConvolution(self._kernels, _attributes(convolution))
                calls[output] = Call(fused, [*operands, residual], output)
                for absorbed in {term, source}:
                    del calls[absorbed]
                self._rectified[output] = convolution
                self._junction(convolution.input[0], output)
                return

    def _junction(self, wide: str, output: str) -> None:
        widening = self._pointwise(self._rectified.get(wide), [junction.WIDENING])
        narrowing = self._pointwise(self._rectified[output], junction.NARROWINGS)
        if widening is None or narrowing is None or not self._kernels.can_join:
            return
        calls, both, weights = self.calls, f"{output}.both", f"{output}.weights"
        narrow, _, bias, shortcut = calls[wide].inputs
        _, _, next_bias, next_shortcut = calls[output].inputs
        if not (bias and shortcut and next_bias) or next_shortcut:
            return
        projection = self._pointwise(self._producer(shortcut, "Conv"), [junction.WIDENING])
        if projection is not None:
            widening = torch.cat([widening, projection], 1)
            shortcut = calls.pop(shortcut).inputs[0]  # `bias` already includes its own.
        self._constants[weights] = junction.junction_weights(widening, narrowing)
        later = {name: calls.pop(name) for name in list(dropwhile(wide.__ne__, calls))}
        calls[both] = Call(
            self._kernels.junction, [narrow, shortcut, weights, bias, next_bias], both
        )
        calls |= later
        calls[wide] = Call(junction.wide_map, [both], wide)
        calls[output] = Call(junction.next_map, [both], output)
        del self._rectified[wide]

    def _pointwise(self, layer: Node | None, shapes: Collection[tuple[int, ...]]) -> Tensor | None:
        """The weights of a convolution without a stride, if they are FP16 and of such a shape."""
        weight = self._constants.get(layer.input[1]) if layer else None
        if not layer or weight is None or window(_attributes(layer)) != window({}):
            return None
        return weight if weight.dtype == torch.float16 and weight.shape in shapes else None

    def _is_by_taps(self, name: str) -> bool:
        return isinstance(self.calls[name].function, TapConvolution)

    def _by_taps(self, node: Node) -> bool:
        (source, *parameters), output, attributes = node.input, node.output[0], _attributes(node)
        relu = output in self._before_relu and output in self._read_once
        join = self._producer(source, "Concat") if relu else None
        parts = list(join.input) if join and _attributes(join)["axis"] == 1 else []
        before, last = parts if len(parts) == 2 else ("", source)
        resize, inputs, absorbed = self._producer(last, "Resize"), [source, ""], set()
        if (factor := self._corner_factor(resize)) > 1 and resize:
            inputs, absorbed = [resize.input[0], before], {source, last}
        weight = self._constants.get(parameters[0])
        if weight is None or not quicker_by_taps(attributes, weight, factor):
            return False
        function = TapConvolution(self._kernels, attributes, factor, relu)
        self.calls[output] = Call(function, inputs + parameters, output)
        for name in absorbed:
            del self.calls[name]
        return True

    def _corner_factor(self, resize: Node | None) -> int:
        """Of a bilinear enlargement from corner to corner by a whole number, and else 1."""
        if resize is None:
            return 1
        attributes, (down, across) = _attributes(resize), self._constants[resize.input[2]][2:]
        kind = attributes["mode"], attributes["coordinate_transformation_mode"]
        return (
            int(down)
            if kind == (b"linear", b"align_corners") and int(down) == down == across
            else 1
        )

    def _stem(self, pool: Node) -> None:
        relu, output = self._producer(pool.input[0], "Relu"), pool.output[0]
        if not (first := relu and self._producer(relu.input[0], "Conv")) or len(first.input) < 3:
            return
        weight = self._constants[first.input[1]]
        sizes = weight.shape, _attributes(pool)["kernel_shape"]
        windows = [window(_attributes(node))[:3] for node in (first, pool)]
        if (sizes, windows) == _STEM:
            self._constants[f"{output}.weights"] = stem_weights(weight)
            unfused = self.calls.pop(pool.input[0]).function, self.calls[output].function
            stem = partial(_stem, self._kernels, *unfused)
            self.calls[output] = Call(stem, [*first.input, f"{output}.weights"], output)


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
