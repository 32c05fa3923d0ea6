"""What the GPU engines are given, checked without a GPU."""

import numpy as np
import onnx
import pytest
import torch
from torch import nn

from bev_perception.engines.gpu_graph import Layout, gpu_graph
from bev_perception.engines.model_folder import ModelFolder, Port, Stage
from bev_perception.engines.pytorch.convolution import Window
from bev_perception.engines.pytorch.graph import TorchGraph
from bev_perception.engines.pytorch.junction import junction_weights
from bev_perception.engines.pytorch.kernels import Kernels
from bev_perception.engines.pytorch.nodes import node_function
from bev_perception.engines.pytorch.taps import RectifiedConvolution, TapConvolution
from bev_perception.engines.self_check import run_check
from bev_perception.errors import PerceptionError
from bev_perception.networks.export import NOISE, StageExport, export_stage
from bev_perception.networks.layers import conv
from bev_perception.networks.resnet import ResNet
from test import small_models


@pytest.mark.parametrize("name", [*small_models.CONFIGS, "ycb", "solov2", "faster_rcnn"])
def test_fp16_graphs_are_well_typed_and_pass_the_self_check(small_model, name):
    model = ModelFolder(small_model(name))
    for stage in map(model.stage, model.metadata.stages):
        check_in_fp16(stage, batch=3)


def check_in_fp16(stage, batch, kernels=None):
    half = gpu_graph(stage, Layout(batch))
    onnx.checker.check_model(half, full_check=True)
    inputs, outputs = (
        {
            name: np.zeros((batch, *port.shape), np.float32 if port.precise else np.float16)
            for name, port in ports.items()
        }
        for ports in (stage.signature.inputs, stage.signature.outputs)
    )
    graph = TorchGraph(half.graph, "cpu", kernels or Kernels(None))

    def run():
        graph(*({n: torch.from_numpy(x) for n, x in ports.items()} for ports in (inputs, outputs)))

    run_check(stage, run, inputs, outputs)
    return graph


def test_camera_descriptors_stay_in_fp32(small_model):
    graph = gpu_graph(ModelFolder(small_model()).stage("image"), Layout(6)).graph
    types = {tensor.name: tensor.data_type for tensor in graph.initializer}
    linear = [types[node.input[1]] for node in graph.node if node.op_type == "Gemm"]
    assert linear == [onnx.TensorProto.FLOAT] * 4


def test_an_unknown_operator_is_named():
    with pytest.raises(PerceptionError, match="Einsum"):
        node_function("Einsum", {}, Kernels(None))


class Tapped(nn.Module):
    """Each place for a convolution by taps."""

    def __init__(self):
        super().__init__()
        self.fine, self.coarse = conv(8, 48, 1), conv(8, 16, 1, 4)
        self.joined, self.enlarged = conv(64, 40, 3, bias=True), conv(40, 16, 3, bias=True)
        self.dilated, self.skip = conv(48, 8, 3, dilation=3, bias=True), conv(48, 8, 3, bias=True)
        self.last = conv(48, 8, 3, bias=True)

    def forward(self, x):
        fine, coarse = self.fine(x), self.coarse(x)
        both = torch.cat([fine, nn.UpsamplingBilinear2d(scale_factor=4)(coarse)], 1)
        wide = self.enlarged(nn.UpsamplingBilinear2d(scale_factor=2)(self.joined(both).relu()))
        return wide, (self.dilated(fine) + self.skip(fine)).relu(), self.last(fine)


def test_convolutions_by_taps_equal_the_plain_ones(tmp_path):
    torch.manual_seed(0)
    inputs = {"x": (Port(shape=(8, 12, 8)), NOISE)}
    signature = export_stage(tmp_path, StageExport("s", Tapped(), inputs, ["a", "b", "c"]))
    graph = check_in_fp16(Stage(tmp_path, "s", signature), batch=2)
    assert sum(isinstance(call.function, TapConvolution) for call in graph._calls) == 5


@pytest.mark.parametrize(("side", "by_taps"), [(5, True), (6, False)])
def test_a_deep_layer_goes_by_taps_only_on_a_small_map(side, by_taps):
    torch.manual_seed(0)
    shapes = (1, 160, side, side), (160, 160, 3, 3), (160,), (1, 160, side, side)
    x, weight, bias, residual = (torch.randn(shape) / 5 for shape in shapes)
    kernels = Kernels(None)
    kernels.multiprocessors = 1
    layer = RectifiedConvolution(kernels, Window.of({"pads": [1, 1, 1, 1]}))
    ours = layer(*(each.half() for each in (x, weight, bias, residual)))
    expected = (torch.conv2d(x, weight, bias, padding=1) + residual).relu()
    torch.testing.assert_close(ours.float(), expected, rtol=0, atol=5e-3)
    assert (layer._tap_weights is not None) == by_taps


class PlainJunctions(Kernels):
    """What junction.cu computes."""

    def __init__(self):
        super().__init__(None)
        self.can_run_junctions = True
        self.widths = []

    def junction(self, narrow, shortcut, both_weights, bias, next_bias):
        def convolved(x, packed, bias):
            order = junction_weights(torch.arange(len(packed)).view(len(bias), -1))
            return x @ packed[order.argsort()].view(len(bias), -1).T + bias

        weights, next_weights = both_weights.tensor_split([-256 * len(next_bias)])
        self.widths.append((shortcut.shape[1], len(next_bias)))
        narrow, shortcut = narrow.permute(0, 2, 3, 1), shortcut.permute(0, 2, 3, 1)
        if shortcut.shape == narrow.shape:
            narrow, shortcut = torch.cat([narrow, shortcut], 3), 0
        wide = (convolved(narrow, weights, bias) + shortcut).relu()
        both = wide.flatten(), convolved(wide, next_weights, next_bias).relu().flatten()
        return torch.cat(both).view(-1, *wide.shape[:3], 64)


def test_the_first_bottlenecks_of_a_resnet_are_joined(tmp_path):
    torch.manual_seed(0)
    inputs, network = {"x": (Port(shape=(32, 64, 3)), NOISE)}, ResNet([3, 2, 1, 1], 64).eval()
    for norm in (each for each in network.modules() if isinstance(each, nn.BatchNorm2d)):
        nn.init.normal_(norm.bias, std=0.1)
    signature = export_stage(tmp_path, StageExport("s", network, inputs, ["a", "b", "c", "d"]))
    check_in_fp16(Stage(tmp_path, "s", signature), 2, kernels := PlainJunctions())
    assert kernels.widths == [(64, 64), (256, 64), (256, 128)]
