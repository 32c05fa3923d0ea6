"""What the GPU engines are given, checked without a GPU."""

import numpy as np
import onnx
import pytest
import torch

from bev_perception.engines.gpu_graph import Layout, gpu_graph
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.engines.self_check import run_check
from bev_perception.engines.torch_graph import TorchGraph
from bev_perception.engines.torch_kernels import Kernels
from bev_perception.engines.torch_operators import operator
from bev_perception.errors import PerceptionError
from test import small_models


@pytest.mark.parametrize("name", [*small_models.CONFIGS, "ycb", "solov2", "faster_rcnn"])
def test_fp16_graphs_are_well_typed_and_pass_the_self_check(small_model, name):
    model = ModelFolder(small_model(name))
    for stage in map(model.stage, model.metadata.stages):
        check_in_fp16(stage, batch=3)


def check_in_fp16(stage, batch):
    half = gpu_graph(stage, Layout(batch))
    onnx.checker.check_model(half, full_check=True)
    inputs, outputs = (
        {
            name: np.zeros((batch, *port.shape), np.float32 if port.precise else np.float16)
            for name, port in ports.items()
        }
        for ports in (stage.signature.inputs, stage.signature.outputs)
    )
    graph = TorchGraph(half.graph, "cpu", Kernels(None))

    def run():
        graph(*({n: torch.from_numpy(x) for n, x in ports.items()} for ports in (inputs, outputs)))

    run_check(stage, run, inputs, outputs)


def test_camera_descriptors_stay_in_fp32(small_model):
    graph = gpu_graph(ModelFolder(small_model()).stage("image"), Layout(6)).graph
    types = {tensor.name: tensor.data_type for tensor in graph.initializer}
    linear = [types[node.input[1]] for node in graph.node if node.op_type == "Gemm"]
    assert linear == [onnx.TensorProto.FLOAT] * 4


def test_an_unknown_operator_is_named():
    with pytest.raises(PerceptionError, match="Einsum"):
        operator("Einsum", {}, Kernels(None))
