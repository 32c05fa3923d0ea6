"""Builds a whole model as one ONNX graph, from the calls that built its programs on the CPU."""

from collections.abc import Collection, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import compose, helper, numpy_helper

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, REAL, Call, Kind
from bev_perception.deployment.operators import (
    DOMAIN,
    HALF,
    VERSION,
    as_attributes,
    dtype_of,
    node_name,
    tensor_shape,
)
from bev_perception.engines.gpu_graph import Layout, gpu_graph
from bev_perception.engines.model_folder import Stage
from bev_perception.output_files import OutputKind

_PRODUCER = "bev-perception export"
SINGLE_GRAPH = OutputKind(
    "marked as a graph that `export` wrote",
    lambda file: _PRODUCER.encode() in file.read(32),  # An ONNX file begins with its producer.
)


class SingleGraph:
    """A graph that knows each buffer by its address. One that nothing has written is a constant."""

    def __init__(self, half: bool, feature_maps: Collection[str]) -> None:
        """`feature_maps` names the inputs and outputs that become FP16 if `half` is set."""
        self._half = half
        self._feature_maps = feature_maps
        self._graph = onnx.GraphProto()
        self._opset = 0
        self._numbers = count()
        self._by_address: dict[int, tuple[str, Array]] = {}

    def add_inputs(self, buffers: Mapping[str, Any]) -> None:
        for name, buffer in buffers.items():
            self.define(buffer, name)
            self._graph.input.append(self._port(name, buffer))

    def add_node(
        self, op_type: str, inputs: Sequence[str], outputs: Sequence[str], **attributes: Any
    ) -> None:
        self._graph.node.append(helper.make_node(op_type, inputs, outputs, **attributes))

    def define(self, buffer: Any, name: str = "") -> str:
        """Give a buffer a new name, under which later nodes read it, and return that name."""
        name = name or f"tensor{next(self._numbers)}"
        self._by_address[buffer.ctypes.data] = name, buffer
        return name

    def name_of(self, buffer: Any) -> str:
        """Return the tensor that holds a buffer. This adds any constant or view that it takes."""
        if buffer.ctypes.data not in self._by_address:
            self._graph.initializer.append(numpy_helper.from_array(buffer, self.define(buffer)))
        name, whole = self._by_address[buffer.ctypes.data]
        if buffer.shape == whole.shape:
            return name
        view = f"view{next(self._numbers)}"
        shape = np.array(buffer.shape)
        if buffer.size == whole.size:
            self.add_node("Reshape", [name, self.name_of(shape)], [view])
        else:
            self.add_node("Slice", [name, self.name_of(0 * shape), self.name_of(shape)], [view])
        return view

    def add_call(self, call: Call) -> None:
        """Add the nodes of a stage, or the plugin of an operator."""
        inputs = [self.name_of(buffer) for buffer in call.inputs]
        outputs = [self.define(buffer) for buffer in call.outputs]
        if isinstance(call.callee, Stage):
            self._add_stage(call.callee, call.inputs[0].shape[0], inputs, outputs)
            return
        attributes = as_attributes(call.callee, call.settings | {HALF.name: self._half})
        plugin = {"domain": DOMAIN, "plugin_namespace": DOMAIN, "plugin_version": VERSION}
        self.add_node(node_name(call.callee), inputs, outputs, **plugin, **attributes)

    def finish(self, name: str, outputs: Mapping[str, Any]) -> onnx.ModelProto:
        """Return the model, with these buffers as its outputs."""
        for port, buffer in outputs.items():
            self.add_node("Identity", [self.name_of(buffer)], [port])
            self._graph.output.append(self._port(port, buffer))
        self._graph.name = name
        opsets = [helper.make_opsetid("", self._opset), helper.make_opsetid(DOMAIN, int(VERSION))]
        return helper.make_model(
            self._graph, opset_imports=opsets, ir_version=9, producer_name=_PRODUCER
        )

    def _add_stage(self, stage: Stage, batch: int, inputs: list[str], outputs: list[str]) -> None:
        model = gpu_graph(stage, Layout(batch, self._half))
        versions = [opset.version for opset in model.opset_import if not opset.domain]
        self._opset = max(self._opset, *versions)
        inner = compose.add_prefix(model, f"{stage.name}/").graph
        for name, port in zip(inputs, inner.input, strict=True):
            self.add_node("Identity", [name], [port.name])
        self._graph.node.extend(inner.node)
        self._graph.initializer.extend(inner.initializer)
        for port, name in zip(inner.output, outputs, strict=True):
            self.add_node("Identity", [port.name], [name])

    def _port(self, name: str, buffer: Any) -> onnx.ValueInfoProto:
        if name in self._feature_maps:
            kind = REAL
        elif buffer.dtype.names:  # Records are given as rows of floats.
            kind = FLOAT
        else:
            kind = Kind(buffer.dtype.name)
        element = helper.np_dtype_to_tensor_dtype(dtype_of(kind, self._half))
        return helper.make_tensor_value_info(name, element, tensor_shape(buffer))
