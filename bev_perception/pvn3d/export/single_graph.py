"""PVN3D as one ONNX graph, from colour and depth to the voted keypoints."""

import onnx

from bev_perception.compute.contract import Call, recorded_calls
from bev_perception.deployment.single_graph import SingleGraph
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.pvn3d.estimator import Estimator


def single_graph(model: ModelFolder, half: bool) -> onnx.ModelProto:
    calls: list[Call] = []
    with recorded_calls(calls):
        estimator = Estimator.load(model.path, "onnxruntime")
    graph = SingleGraph(half, feature_maps={"colour"})
    graph.add_inputs(estimator.graph_inputs)
    for call in calls:
        graph.add_call(call)
    return graph.finish(model.metadata.name, estimator.graph_outputs)
