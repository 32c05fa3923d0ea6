"""BEVDet as one ONNX graph, which takes the features of past frames as an input."""

import numpy as np
import onnx

from bev_perception.bevdet.detector import Detector
from bev_perception.bevdet.network import Network
from bev_perception.compute.contract import Call, recorded_calls
from bev_perception.deployment.single_graph import SingleGraph
from bev_perception.engines.model_folder import ModelFolder, Stage


def single_graph(model: ModelFolder, cameras: int, half: bool) -> onnx.ModelProto:
    calls: list[Call] = []
    with recorded_calls(calls):
        network = Detector.load(model.portable_name, cameras, "onnxruntime").network
    graph = SingleGraph(half, feature_maps={"images", "previous", "current"})
    graph.add_inputs(network.graph_inputs)
    for call in calls:
        if not isinstance(call.callee, Stage) and call.callee.name == "Align":
            graph.add_call(_with_history_as_input(graph, call, network))
        else:
            graph.add_call(call)
    return graph.finish(model.metadata.name, network.graph_outputs)


def _with_history_as_input(graph: SingleGraph, align: Call, network: Network) -> Call:
    """Make the call align the current frame and those given, since a graph keeps nothing."""
    current = network.tensors["current"]
    past_frames = network.config.past_frames
    graph.add_inputs({"previous": np.zeros((past_frames, *current.shape[1:]), np.float32)})
    saved = np.zeros((1 + past_frames, *current.shape[1:]), np.float32)
    graph.add_node("Concat", [graph.name_of(current), "previous"], [graph.define(saved)], axis=0)
    slots = np.arange(1 + past_frames, dtype=np.int32)
    _, _, saved_from_current = align.inputs
    return align._replace(inputs=[saved, slots, saved_from_current])
