"""The single graphs, run by ONNX's reference evaluator, against the staged pipelines."""

import numpy as np
import onnx
import pytest

from bev_perception.benchmark.stand_ins import made_frame
from bev_perception.bevdet.detector import Detector
from bev_perception.cli.families import family_of
from bev_perception.deployment.reference import evaluator
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.errors import PerceptionError
from bev_perception.ops.bev.decode import BOX
from bev_perception.pvn3d.bench.table_scene import rendered
from bev_perception.pvn3d.estimator import Estimator
from test import small_models
from test.command import in_this_process
from test.pvn3d.scenes import Oracle


def single_graph(model, cameras, half):
    return family_of(model).single_graph(model, cameras, half)


@pytest.mark.parametrize("name", small_models.CONFIGS)
def test_bevdet_with_its_previous_features_as_an_input(small_model, tmp_path, name):
    options = "-o", tmp_path / "g.onnx", "--cameras", 2, "--precision", "fp32"
    assert in_this_process("export", small_model(name), *options).exit_code == 0
    onnx.checker.check_model(graph := onnx.load(tmp_path / "g.onnx"), full_check=True)
    detector, earlier = Detector.load(small_model(name), 2, "onnxruntime"), []
    for index in range(3):
        found = detector.detect(made_frame(index, [small_models.SIZE] * 2), 0.05)
        earlier.insert(0, detector.network.tensors["current"].copy())
    history = {"previous": np.concatenate(earlier[1:])} if detector.config.past_frames else {}
    boxes, keep, *current = evaluator(graph).run(None, detector.network.graph_inputs | history)
    ours = boxes[keep > 0].view(BOX)[:, 0]
    assert len(ours) == len(found) > 10
    for field in BOX.names:
        np.testing.assert_allclose(ours[field], found.array[field], 1e-3, 1e-3)
    np.testing.assert_allclose(current, earlier[:1] * len(history), 1e-3, 1e-3)


@pytest.mark.parametrize("name", small_models.POSE_CONFIGS)
def test_pvn3d(small_model, name):
    graph = single_graph(ModelFolder(small_model(name)), 1, half=False)
    onnx.checker.check_model(graph, full_check=True)
    plain, told = (kind.load(small_model(name), "onnxruntime") for kind in (Estimator, Oracle))
    for estimator in plain, told:
        estimator.estimate(rendered(Oracle.truth, (160, 120)))
    # Seeded weights find no object, so the voting is given true votes instead of the network's.
    [votes] = [node for node in graph.graph.node if node.op_type == "BevCastVotes"]
    true_votes = {port: told.tensors[port] for port in ("logits", "offsets")}
    expected = dict(zip(votes.input[:2], map(plain.tensors.get, true_votes), strict=True))
    votes.input[:2] = list(true_votes)
    expected |= told.graph_outputs
    results = evaluator(graph).run(list(expected), plain.graph_inputs | true_votes)
    for actual, values in zip(results, expected.values(), strict=True):
        assert values.any()
        np.testing.assert_allclose(actual, values, 1e-4, 1e-4)


@pytest.mark.parametrize("name", ["temporal", "ycb"])
def test_fp16_graphs_are_well_typed(small_model, name):
    graph = single_graph(ModelFolder(small_model(name)), 6, half=True)
    onnx.checker.check_model(graph, full_check=True)
    assert graph.graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT16


def test_what_cannot_be_done_is_named(small_model, tmp_path):
    graph = single_graph(ModelFolder(small_model("single")), 1, half=False)
    next(node for node in graph.graph.node if node.domain).op_type = "BevLater"
    with pytest.raises(PerceptionError, match="no operator BevLater"):
        evaluator(graph)
    result = in_this_process("export", small_model("solov2"), "-o", tmp_path / "g.onnx")
    assert "does not take models of the family instances" in str(result.exception)
