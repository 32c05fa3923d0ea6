"""A whole pipeline as one ONNX graph, from the calls that build its program."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import compose, helper, numpy_helper

from bev_perception.arrays import Array
from bev_perception.bevdet.detector import Detector
from bev_perception.bevdet.network import Network
from bev_perception.compute.contract import FLOAT, REAL, Call, Kind, recorded_calls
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
from bev_perception.engines.model_folder import ModelFolder, Stage
from bev_perception.errors import PerceptionError
from bev_perception.output_files import OutputKind
from bev_perception.pvn3d.estimator import Estimator

_PRODUCER = "bev-perception export"
SINGLE_GRAPH = OutputKind(
    "marked as a graph that `export` wrote",
    lambda file: _PRODUCER.encode() in file.read(32),  # An ONNX file begins with its producer.
)
_FEATURE_MAPS = "images", "colour", "previous", "current"


def single_graph(model: ModelFolder, cameras: int, half: bool) -> onnx.ModelProto:
    calls: list[Call] = []
    pipeline: Network | Estimator
    with recorded_calls(calls):
        match model.metadata.family:
            case "bevdet":
                pipeline = Detector.load(model.portable_name, cameras, "onnxruntime").network
            case "pvn3d":
                pipeline = Estimator.load(model.path, "onnxruntime")
            case _:
                raise PerceptionError(f"{model.path}: only BEVDet and PVN3D have single graphs")
    graph = _Graph(half)
    for name, buffer in pipeline.graph_inputs.items():
        graph.take(name, buffer)
    for call in calls:
        if not isinstance(call.callee, Stage) and call.callee.name == "Align":
            assert isinstance(pipeline, Network)
            call = _with_history_as_input(graph, call, pipeline)
        graph.add(call)
    return graph.model(model.metadata.name, pipeline.graph_outputs)


def _with_history_as_input(graph: "_Graph", call: Call, network: Network) -> Call:
    """A graph keeps nothing, so the frames to align are the current one and those given."""
    current, frames = network.tensors["current"], 1 + network.config.past_frames
    graph.take("previous", np.zeros((frames - 1, *current.shape[1:]), np.float32))
    saved = np.zeros((frames, *current.shape[1:]), np.float32)
    graph.node("Concat", [graph.name(current), "previous"], [graph.define(saved)], axis=0)
    return call._replace(inputs=[saved, np.arange(frames, dtype=np.int32), call.inputs[2]])


class _Graph:
    """Knows a buffer by its address. One that nothing has written is a constant."""

    def __init__(self, half: bool) -> None:
        self._half, self._graph, self._opset, self._numbers = half, onnx.GraphProto(), 0, count()
        self._known: dict[int, tuple[str, Array]] = {}

    def node(
        self, op_type: str, inputs: Sequence[str], outputs: Sequence[str], **more: Any
    ) -> None:
        self._graph.node.append(helper.make_node(op_type, inputs, outputs, **more))

    def define(self, buffer: Any, name: str = "") -> str:
        self._known[buffer.ctypes.data] = name or f"tensor{next(self._numbers)}", buffer
        return self._known[buffer.ctypes.data][0]

    def take(self, name: str, buffer: Any) -> None:
        self._graph.input.append(self._port(self.define(buffer, name), buffer))

    def name(self, buffer: Any) -> str:
        if buffer.ctypes.data not in self._known:
            self._graph.initializer.append(numpy_helper.from_array(buffer, self.define(buffer)))
        name, whole = self._known[buffer.ctypes.data]
        if buffer.shape == whole.shape:
            return name
        view, shape = f"view{next(self._numbers)}", np.array(buffer.shape)
        if buffer.size == whole.size:
            self.node("Reshape", [name, self.name(shape)], [view])
        else:
            self.node("Slice", [name, self.name(0 * shape), self.name(shape)], [view])
        return view

    def add(self, call: Call) -> None:
        inputs, outputs = [*map(self.name, call.inputs)], [*map(self.define, call.outputs)]
        if not isinstance(callee := call.callee, Stage):
            attributes = as_attributes(callee, call.settings | {HALF.name: self._half})
            plugin = {"domain": DOMAIN, "plugin_namespace": DOMAIN, "plugin_version": VERSION}
            self.node(node_name(callee), inputs, outputs, **plugin, **attributes)
            return
        stage = gpu_graph(callee, Layout(call.inputs[0].shape[0], self._half))
        self._opset = max(self._opset, *(e.version for e in stage.opset_import if not e.domain))
        inner = compose.add_prefix(stage, f"{callee.name}/").graph
        for name, port in zip(inputs, inner.input, strict=True):
            self.node("Identity", [name], [port.name])
        self._graph.node.extend(inner.node)
        self._graph.initializer.extend(inner.initializer)
        for port, name in zip(inner.output, outputs, strict=True):
            self.node("Identity", [port.name], [name])

    def model(self, name: str, outputs: Mapping[str, Any]) -> onnx.ModelProto:
        for port, buffer in outputs.items():
            self.node("Identity", [self.name(buffer)], [port])
            self._graph.output.append(self._port(port, buffer))
        self._graph.name = name
        opsets = [helper.make_opsetid("", self._opset), helper.make_opsetid(DOMAIN, int(VERSION))]
        return helper.make_model(
            self._graph, opset_imports=opsets, ir_version=9, producer_name=_PRODUCER
        )

    def _port(self, name: str, buffer: Any) -> onnx.ValueInfoProto:
        kind = (
            REAL
            if name in _FEATURE_MAPS
            else FLOAT
            if buffer.dtype.names
            else Kind(buffer.dtype.name)
        )
        element = helper.np_dtype_to_tensor_dtype(dtype_of(kind, self._half))
        return helper.make_tensor_value_info(name, element, tensor_shape(buffer))
