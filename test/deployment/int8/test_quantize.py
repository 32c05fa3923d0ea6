import shutil

import onnx
import pytest
from onnx import numpy_helper

from bev_perception.bags.writer import write_bag
from bev_perception.bevdet.detector import Detector
from bev_perception.bevdet.settings import BevDetSettings
from bev_perception.engines.gpu_graph import Layout, gpu_graph
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.errors import PerceptionError
from bev_perception.pvn3d import pipeline
from bev_perception.pvn3d.bench.table_scene import rendered
from bev_perception.sensors.stamps import SECOND
from test.command import in_this_process
from test.drives import Drive
from test.engines.test_tensorrt import build_every_stage
from test.pvn3d.scenes import Oracle, camera_messages
from test.replaying import evaluate_boxes
from test.simulated import simulated_bag


@pytest.fixture(scope="module")
def int8_demo(made_once):
    def make(path):
        bag = simulated_bag(path.with_name("calibration"), seed=21, seconds=6, rate=2)
        result = in_this_process("quantize", "demo", "--bag", bag, "-o", path)
        assert result.exit_code == 0, result.exception

    return made_once("int8-demo", make)


def int8_stages(folder):
    model = ModelFolder(folder)
    return [stage for stage in map(model.stage, model.metadata.stages) if stage.signature.int8]


def test_the_demo_model_keeps_its_accuracy_on_an_unseen_drive(int8_demo, tmp_path):
    bag = simulated_bag(tmp_path / "bag", seed=3, rate=2)
    exact, int8 = (
        evaluate_boxes(bag, BevDetSettings(model=model, engine="onnxruntime")).metrics()
        for model in ("demo", str(int8_demo))
    )
    print([(name, exact[name], int8[name]) for name in ("mAP", "mAVE")])
    assert int8["mAP"] >= exact["mAP"] - 0.01
    assert int8["mAVE"] <= exact["mAVE"] + 0.05
    build_every_stage(int8_demo)


def test_bench_says_that_its_baselines_are_float(int8_demo, caplog):
    options = "--rig", "1x640x360", "--seconds", "0", "--engine", "onnxruntime", "--no-interfaces"
    with caplog.at_level("INFO", "bev_perception"):
        result = in_this_process("bench", "--model", int8_demo, *options)
    assert result.exit_code == 0, result.exception
    assert "The baselines are float" in caplog.text


def test_q_and_dq_lie_where_tensorrt_can_fuse_them(int8_demo):
    counts = {"layers": 0, "residuals": 0, "in float": 0}
    for stage in int8_stages(int8_demo):
        onnx.checker.check_model(model := gpu_graph(stage, Layout(6)), full_check=True)
        values = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        producers = {node.output[0]: node for node in model.graph.node}

        def is_dequantised(name, producers=producers):
            return name in producers and producers[name].op_type == "DequantizeLinear"

        for node in model.graph.node:
            if node.op_type == "QuantizeLinear":
                scale, zero = (values[name] for name in node.input[1:])
                assert (scale.dtype, zero.dtype, scale.min() > 0, zero.any()) == (
                    "f2",
                    "i1",
                    True,
                    False,
                )
                assert scale.size == len(values.get(node.input[0], [0]))
            elif node.op_type == "Conv" and is_dequantised(node.input[1]):
                assert (
                    is_dequantised(node.input[0]),
                    node.input[-1] in values or len(node.input) == 2,
                ) == (True, True)
                counts["layers"] += 1
            elif node.op_type == "Conv":
                counts["in float"] += 1
            elif node.op_type == "Add":
                assert not is_dequantised(node.input[0])
                counts["residuals"] += is_dequantised(node.input[1])
    print(counts)
    assert counts["layers"] > 2 * counts["in float"]
    assert counts["residuals"] >= 5


def test_a_model_that_disagrees_is_not_written(small_model, tmp_path):
    def refusal(drive, *options, model=None):
        bag = write_bag(tmp_path / f"bag{len(list(tmp_path.iterdir()))}", drive.messages())
        (tmp_path / "p.yaml").write_text("/**: {ros__parameters: {score_threshold: 0.1}}")
        arguments = "--bag", bag, "--params", tmp_path / "p.yaml", "-o", tmp_path / "out", *options
        return str(in_this_process("quantize", model or small_model(), *arguments).exception)

    assert "below 100 %" in refusal(Drive(sets=8), "--error-budget", 1, "--least-agreement", 1)
    assert "no layer can be quantised" in refusal(Drive(sets=8), "--error-budget", 0)
    assert "gave 2 frames half a second apart" in refusal(Drive(sets=8, period=SECOND // 10))
    assert not any(path.name.startswith((".", "out")) for path in tmp_path.iterdir())


@pytest.mark.parametrize("name", ["ycb", "solov2", "faster_rcnn"])
def test_every_family_is_quantised_and_builds(small_model, tmp_path, monkeypatch, caplog, name):
    monkeypatch.setattr(pipeline, "Estimator", Oracle)
    frames = [rendered(Oracle.truth, (160, 120), seed) for seed in range(8)]
    entries = [
        (n * SECOND, *m)
        for n, f in enumerate(frames, 1)
        for m in camera_messages(f, n * SECOND, "raw")
    ]
    (tmp_path / "p.yaml").write_text("/**: {ros__parameters: {score_threshold: 0.1}}")
    arguments = "--bag", write_bag(tmp_path / "bag", entries), "--params", tmp_path / "p.yaml"
    # Seeded weights leave many candidates at the edge of being suppressed.
    arguments += "--least-agreement", 0.5, "--error-budget", 0.1
    with caplog.at_level("INFO", "bev_perception"):
        result = in_this_process("quantize", small_model(name), *arguments, "-o", tmp_path / "int8")
    assert result.exit_code == 0, result.exception
    assert "In 4 frames not used for calibration, INT8 has" in caplog.text
    assert len(int8_stages(tmp_path / "int8")) >= 2
    build_every_stage(tmp_path / "int8")
    again = in_this_process("quantize", tmp_path / "int8", *arguments, "-o", tmp_path / "twice")
    assert "quantised already" in str(again.exception)


@pytest.mark.gpu
def test_the_torch_engine_says_that_it_cannot_run_int8(gpu, small_model, tmp_path):
    folder = shutil.copytree(small_model(), tmp_path / "model")
    text = (folder / "model.json").read_text()
    (folder / "model.json").write_text(text.replace('"int8": false', '"int8": true'))
    with pytest.raises(PerceptionError, match="is quantised, which the torch engine cannot run"):
        Detector.load(folder, 1, "torch")
