"""The translation of an ONNX graph into PyTorch calls, which fuses neighbouring layers."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple

import onnx
import torch
from onnx import NodeProto
from torch import Tensor

from bev_perception.engines.pytorch import junction
from bev_perception.engines.pytorch.convolution import Window
from bev_perception.engines.pytorch.kernels import Kernels
from bev_perception.engines.pytorch.nodes import node_function
from bev_perception.engines.pytorch.stem import is_stem, run_stem, stem_weights
from bev_perception.engines.pytorch.taps import (
    RectifiedConvolution,
    TapConvolution,
    quicker_by_taps,
)
from bev_perception.engines.pytorch.wiring import Wiring, attributes_of

ABSENT = ""
"""ONNX's name for an optional input that is left out. A call gets None for it."""


class TorchCall(NamedTuple):
    """A function, with the names of the values that it takes and of the tensor that it gives."""

    function: Callable[..., Tensor]
    inputs: list[str]
    output: str


def target_name(output: str) -> str:
    """Return the name by which a call asks for the memory that a graph's output must end up in."""
    return f"{output}.target"


def fused_calls(
    graph: onnx.GraphProto, constants: dict[str, Any], kernels: Kernels
) -> list[TorchCall]:
    """Return the calls that compute a graph, in order. Fused weights are added to `constants`."""
    fusion = _Fusion(graph, constants, kernels)
    for node in graph.node:
        fusion.add(node)
    return list(fusion.calls.values())


class _Fusion:
    """The calls of a graph so far. Each new node may take over those of the nodes before it."""

    def __init__(self, graph: onnx.GraphProto, constants: dict[str, Any], kernels: Kernels) -> None:
        self._wiring = Wiring(graph)
        self._constants = constants
        self._kernels = kernels
        self.calls: dict[str, TorchCall] = {}
        """The calls by the names of their outputs, in the order in which they will run."""
        self._can_take_target: set[str] = set()
        """The outputs of the convolutions that can write into memory that they are given."""
        self._rectified: dict[str, NodeProto] = {}
        """The Conv node of each `RectifiedConvolution`, by the name of the call's output."""

    def add(self, node: NodeProto) -> None:
        """Append a node's call, and fuse it with those before it where that is possible."""
        source = node.input[0]
        output = node.output[0]
        function = node_function(node.op_type, attributes_of(node), self._kernels)
        self.calls[output] = TorchCall(function, list(node.input), output)

        # The last layer writes where its result is wanted, if it can.
        is_last = output in self._wiring.graph_outputs
        match node.op_type:
            case "MatMul" if is_last:
                self.calls[output].inputs.append(target_name(output))
            case "Transpose" if is_last and source in self._can_take_target:
                self.calls[source].inputs.append(target_name(output))
            case "Conv":
                self._switch_to_taps(node)
                if _has_bias(node) and not self._is_by_taps(output):
                    self._can_take_target.add(output)
            case "MaxPool":
                self._fuse_stem(node)
            case "Relu":
                self._fuse_relu(source, output)

    def _switch_to_taps(self, convolution: NodeProto) -> None:
        """Run a convolution by taps if that is quicker, and take over any enlargement before it."""
        source, *parameters = convolution.input
        output = convolution.output[0]
        relu = self._wiring.feeds_only_a_relu(output)
        # The leading part of a concatenation goes to a cuDNN call, which always ends in a ReLU.
        leading, tapped = self._concatenated_parts(source) if relu else (ABSENT, source)
        resize = self._wiring.fusable_producer(tapped, "Resize")
        factor = 1 if resize is None else self._enlargement_factor(resize)

        window = Window.of(attributes_of(convolution))
        weight = self._constants.get(parameters[0])
        if weight is None or not quicker_by_taps(window, weight, factor):
            return

        if resize is not None and factor > 1:
            maps = [resize.input[0], leading]
            self._remove_calls({source, tapped})
        else:
            maps = [source, ABSENT]
        function = TapConvolution(self._kernels, window, factor, relu)
        self.calls[output] = TorchCall(function, maps + parameters, output)

    def _concatenated_parts(self, name: str) -> tuple[str, str]:
        """Return the two maps whose channels make up this one, or else ABSENT and this map."""
        concat = self._wiring.fusable_producer(name, "Concat")
        if concat is None or attributes_of(concat)["axis"] != 1 or len(concat.input) != 2:
            return ABSENT, name
        return concat.input[0], concat.input[1]

    def _enlargement_factor(self, resize: NodeProto) -> int:
        """Return the whole factor of a bilinear enlargement from corner to corner, or else 1."""
        attributes = attributes_of(resize)
        scales = self._constants[resize.input[2]]
        down, across = scales[2:]
        is_bilinear = attributes["mode"] == b"linear"
        aligns_corners = attributes["coordinate_transformation_mode"] == b"align_corners"
        if is_bilinear and aligns_corners and int(down) == down == across:
            return int(down)
        return 1

    def _fuse_relu(self, source: str, output: str) -> None:
        """Fuse a ReLU with the group norm or the convolution before it."""
        if norm := self._wiring.fusable_producer(source, "GroupNorm"):
            self.calls[output] = TorchCall(self._kernels.group_norm_relu, list(norm.input), output)
            del self.calls[source]
            return
        if self._wiring.feeds_only_a_relu(source) and self._is_by_taps(source):
            # That call already rectifies.
            self.calls[output] = self.calls.pop(source)._replace(output=output)
            return

        if addition := self._wiring.fusable_producer(source, "Add"):
            left, right = addition.input
            candidates = [(left, right), (right, left)]
        else:
            candidates = [(source, ABSENT)]
        for convolved, residual in candidates:
            convolution = self._wiring.fusable_producer(convolved, "Conv")
            if convolution is not None and not self._is_by_taps(convolved):
                self._rectify_convolution(convolution, residual, output)
                self._remove_calls({convolved, source})
                self._fuse_junction(convolution.input[0], output)
                return

    def _rectify_convolution(self, convolution: NodeProto, residual: str, output: str) -> None:
        """Make `output` one call that convolves, adds the residual and rectifies."""
        source, weight = convolution.input[:2]
        bias = convolution.input[2] if _has_bias(convolution) else ABSENT

        # A plain convolution adds its bias in a second pass, and a fused one for free.
        shortcut = self._wiring.fusable_producer(residual, "Conv")
        if shortcut is not None and _has_bias(shortcut) and bias != ABSENT:
            summed_biases = self._constants[bias] + self._constants[shortcut.input[2]]
            bias = f"{output}.bias"
            self._constants[bias] = summed_biases
            self.calls[residual].inputs.pop()

        function = RectifiedConvolution(self._kernels, Window.of(attributes_of(convolution)))
        self.calls[output] = TorchCall(function, [source, weight, bias, residual], output)
        self._rectified[output] = convolution

    def _fuse_junction(self, wide: str, output: str) -> None:
        """Fuse the rectified convolutions that make `wide` and `output`, if junction.cu can."""
        widening = self._pointwise_weight(self._rectified.get(wide), [junction.WIDENING_SHAPE])
        narrowing = self._pointwise_weight(self._rectified[output], junction.NARROWING_SHAPES)
        if widening is None or narrowing is None or not self._kernels.can_run_junctions:
            return
        narrow, _, bias, shortcut = self.calls[wide].inputs
        _, _, next_bias, next_shortcut = self.calls[output].inputs
        if ABSENT in (bias, shortcut, next_bias) or next_shortcut != ABSENT:
            return

        shortcut_node = self._wiring.fusable_producer(shortcut, "Conv")
        projection = self._pointwise_weight(shortcut_node, [junction.WIDENING_SHAPE])
        if projection is not None:
            # The kernel projects the shortcut itself. `bias` already includes the projection's.
            widening = torch.cat([widening, projection], dim=1)
            shortcut = self.calls.pop(shortcut).inputs[0]

        weights = f"{output}.weights"
        both = f"{output}.both"
        self._constants[weights] = junction.junction_weights(widening, narrowing)
        inputs = [narrow, shortcut, weights, bias, next_bias]
        self._insert_before(wide, TorchCall(self._kernels.junction, inputs, both))
        self.calls[wide] = TorchCall(junction.wide_map, [both], wide)
        self.calls[output] = TorchCall(junction.next_map, [both], output)
        del self._rectified[wide]

    def _pointwise_weight(
        self, convolution: NodeProto | None, shapes: Collection[tuple[int, ...]]
    ) -> Tensor | None:
        """Return a convolution's weights, if they are FP16, of such a shape, and slide plainly."""
        if convolution is None or not Window.of(attributes_of(convolution)).is_plain:
            return None
        weight = self._constants.get(convolution.input[1])
        if weight is None or weight.dtype != torch.float16 or weight.shape not in shapes:
            return None
        return weight

    def _fuse_stem(self, pooling: NodeProto) -> None:
        """Fuse a pooling with the ReLU and the convolution before it, if they are ResNet's stem."""
        relu = self._wiring.fusable_producer(pooling.input[0], "Relu")
        if relu is None:
            return
        convolution = self._wiring.fusable_producer(relu.input[0], "Conv")
        if convolution is None or not _has_bias(convolution):
            return
        weight = self._constants[convolution.input[1]]
        if not is_stem(weight, attributes_of(convolution), attributes_of(pooling)):
            return

        output = pooling.output[0]
        packed_weights = f"{output}.weights"
        self._constants[packed_weights] = stem_weights(weight)
        convolve_relu = self.calls.pop(relu.output[0]).function
        pool = self.calls[output].function
        function = partial(run_stem, self._kernels, convolve_relu, pool)
        self.calls[output] = TorchCall(function, [*convolution.input, packed_weights], output)

    def _is_by_taps(self, output: str) -> bool:
        return isinstance(self.calls[output].function, TapConvolution)

    def _remove_calls(self, outputs: set[str]) -> None:
        for output in outputs:
            del self.calls[output]

    def _insert_before(self, output: str, call: TorchCall) -> None:
        """Make a call run just before the one that gives `output`."""
        ordered = list(self.calls.items())
        position = list(self.calls).index(output)
        ordered.insert(position, (call.output, call))
        self.calls = dict(ordered)


def _has_bias(convolution: NodeProto) -> bool:
    return len(convolution.input) == 3
