"""A graph whose inputs or outputs are not those of model.json is refused by its file's name."""

import numpy as np
import onnx
import pytest

from bev_perception.engines.gpu_graph import Layout, gpu_graph
from bev_perception.engines.model_folder import Port, Signature, Stage
from bev_perception.engines.onnxruntime_engine import OnnxRuntimeEngine
from bev_perception.errors import PerceptionError

SIGNATURE = Signature(inputs={"x": Port(shape=(3,))}, outputs={"y": Port(shape=(3,))})
MISFITS = {
    "larger batch": "(float[N,3] x) => (float[4,3] y) {y = Concat<axis=0>(x, x)}",
    "one for all": "(float[N,3] x) => (float[1,3] y) {y = ReduceMax<axes=[0]>(x)}",
    "one channel": "(float[N,3] x) => (float[N,1] y) {y = ReduceMax<axes=[1]>(x)}",
    "no batch": "(float[N,3] x) => (float[3] y) {y = ReduceMax<axes=[0], keepdims=0>(x)}",
    "fixed batch": "(float[1,3] x) => (float[1,3] y) {y = Neg(x)}",
    "other input size": "(float[N,5] x) => (float[N,5] y) {y = Neg(x)}",
    "other input": "(float[N,3] a) => (float[N,3] y) {y = Neg(a)}",
    "other output": "(float[N,3] x) => (float[N,3] b) {b = Neg(x)}",
}


def stage_of(folder, graph):
    stage = Stage(folder, "head", SIGNATURE)
    text = f'<ir_version: 8, opset_import: ["": 17]> head {graph}'
    onnx.save(onnx.parser.parse_model(text), stage.onnx_path)
    return stage


def run_on_the_cpu(stage):
    y = np.zeros((2, 3), np.float32)
    OnnxRuntimeEngine().bind(stage, {"x": np.ones_like(y)}, {"y": y})()
    return y


@pytest.mark.parametrize("misfit", MISFITS)
@pytest.mark.parametrize("load", [run_on_the_cpu, lambda stage: gpu_graph(stage, Layout(2))])
def test_a_misfit_is_refused(tmp_path, misfit, load):
    with pytest.raises(PerceptionError, match=r"head\.onnx does not fit its model\.json"):
        load(stage_of(tmp_path, MISFITS[misfit]))


def test_a_graph_that_fits_runs(tmp_path):
    stage = stage_of(tmp_path, "(float[N,3] x) => (float[N,C] y) {y = Neg(x)}")
    assert (run_on_the_cpu(stage) == -1).all()
    assert gpu_graph(stage, Layout(2)).graph.input[0].type.tensor_type.shape.dim[0].dim_value == 2
