"""Which nodes of an ONNX graph feed which, as far as fusion needs to know."""

from collections import Counter

import onnx
from onnx import NodeProto, helper

from bev_perception.engines.pytorch.convolution import Attributes


def attributes_of(node: NodeProto) -> Attributes:
    return {field.name: helper.get_attribute_value(field) for field in node.attribute}


class Wiring:
    """An index of a graph's tensors. Only one that has a single reader can be fused away."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.graph_outputs = {port.name for port in graph.output}
        readers = Counter(self.graph_outputs)
        for node in graph.node:
            readers.update(node.input)
        self._producers = {
            node.output[0]: node for node in graph.node if readers[node.output[0]] == 1
        }
        """The node that makes each tensor that has a single reader."""
        self._relu_inputs = {node.input[0] for node in graph.node if node.op_type == "Relu"}

    def fusable_producer(self, name: str, op_type: str) -> NodeProto | None:
        """Return the node that makes a tensor, if it is of that type and has a single reader."""
        node = self._producers.get(name)
        if node is None or node.op_type != op_type:
            return None
        return node

    def feeds_only_a_relu(self, name: str) -> bool:
        """Return whether a node makes this tensor, and a ReLU is its single reader."""
        return name in self._relu_inputs and name in self._producers
