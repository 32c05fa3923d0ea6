"""Real engines are built here. test_detector.py runs them, on a GPU that has TensorRT."""

import shutil
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import create_autospec

import numpy as np
import pytest

from bev_perception.engines.model_folder import ModelFolder
from bev_perception.errors import PerceptionError
from bev_perception.output_files import require_replaceable
from test import small_models
from test.instances import test_reference as solov2
from test.pvn3d import golden
from test.reference import FURTHER_CONFIGS, each_case

try:
    from bev_perception.compute.gpu import DeviceArray
    from bev_perception.deployment.plan import PLAN
    from bev_perception.engines import tensorrt_engine
    from bev_perception.engines.gpu_graph import Layout
    from bev_perception.engines.tensorrt_plan import build_plan, trt
except PerceptionError as error:
    pytest.skip(str(error), allow_module_level=True)

GPU = {"name": "Orin", "architecture": "sm_87", "driver_version": 12060, "stream_handle": 7}


def build_every_stage(folder, half=True, batch=1):
    model = ModelFolder(folder)
    for stage in map(model.stage, model.metadata.stages):
        shapes = [
            (
                name,
                tuple(
                    n * 3 // 2 if axis in port.free_axes else n for axis, n in enumerate(port.shape)
                ),
            )
            for name, port in stage.signature.inputs.items()
        ]
        plan = build_plan(
            stage, Layout(6 if "context" in stage.signature.outputs else batch, half, shapes)
        )
        assert len(plan) > stage.onnx_path.stat().st_size / 4
        assert all(
            name.encode() in plan for name in stage.signature.inputs | stage.signature.outputs
        )


@pytest.mark.parametrize("name", small_models.CONFIGS)
def test_every_stage_builds(small_model, name):
    build_every_stage(small_model(name))


def test_every_demo_stage_builds():
    build_every_stage("demo")


@pytest.mark.parametrize("half", [True, False])
def test_every_pose_stage_builds(small_model, half):
    build_every_stage(small_model("ycb"), half)


@pytest.mark.parametrize("name", small_models.INSTANCE_CONFIGS)
def test_every_2d_stage_builds_for_six_cameras_of_another_size(small_model, name):
    build_every_stage(small_model(name), batch=6)


@solov2.each_case("solov2_light_r18")
def test_every_official_solov2_stage_builds(case, seeded_model):
    build_every_stage(seeded_model(case))


@golden.each_case("network_ycb")
def test_every_official_pose_stage_builds(case, seeded_model):
    build_every_stage(seeded_model(case))


@each_case("oracle", slow=FURTHER_CONFIGS)
def test_every_official_stage_builds(case, seeded_model):
    build_every_stage(seeded_model(case))


def test_export_knows_its_own_plans_from_others(small_model, tmp_path):
    plan = build_plan(ModelFolder(small_model()).stage("pre_process"), Layout(1))
    file = tmp_path / "model.plan"
    file.write_bytes(plan)
    require_replaceable(file, PLAN)
    file.write_bytes(plan.replace(b"bev-perception", b"Unnamed Networ"))
    with pytest.raises(PerceptionError, match="not marked as an engine"):
        require_replaceable(file, PLAN)


def test_tensorrt_needs_no_pytorch(small_model):
    script = f"""
import sys
from bev_perception.bevdet import detector
from bev_perception.pvn3d import estimator
from bev_perception.engines import tensorrt_engine
from bev_perception.engines.model_folder import ModelFolder
stage = ModelFolder({str(small_model())!r}).stage("pre_process")
tensorrt_engine.build_plan(stage, tensorrt_engine.Layout(1))
print("torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("False\n")


def test_plans_are_keyed_by_model_batch_gpu_and_version(small_model, tmp_path, monkeypatch):
    def key(stage, batch=1, half=True, **gpu):
        return tensorrt_engine.plan_key(stage, Layout(batch, half), SimpleNamespace(**GPU | gpu))

    stage = ModelFolder(shutil.copytree(small_model(), tmp_path / "copy")).stage("bev")
    assert key(stage) == key(ModelFolder(small_model()).stage("bev"))
    keys = [key(stage), key(stage, 2), key(stage, name="Thor"), key(stage, driver_version=13000)]
    keys.append(key(stage, half=False))
    monkeypatch.setattr(trt, "__version__", "0")
    keys.append(key(stage))
    stage.onnx_path.write_bytes(b"other weights")
    assert len({*keys, key(stage)}) == 7


def test_the_runtime_calls_exist_in_the_real_bindings(small_model, monkeypatch):
    runtime, engine, context = (
        create_autospec(kind, instance=True)
        for kind in (trt.Runtime, trt.ICudaEngine, trt.IExecutionContext)
    )
    runtime.deserialize_cuda_engine.return_value = engine
    engine.create_execution_context.return_value = context
    monkeypatch.setattr(trt, "Runtime", lambda _logger: runtime)
    source, target = (create_autospec(DeviceArray, instance=True) for _ in range(2))
    source.shape = 1, 40, 56, 16
    source.pointer, target.pointer, target.shape, target.dtype = 256, 512, (1, 40, 56, 16), np.half
    arguments = (
        ModelFolder(small_model()).stage("pre_process"),
        {"pooled": source},
        {"current": target},
    )
    bind = tensorrt_engine.TensorRtEngine(SimpleNamespace(**GPU)).bind

    step = bind(*arguments)
    step()
    addresses = [call.args for call in context.set_tensor_address.call_args_list]
    assert addresses == [("pooled", 256), ("current", 512)]
    context.execute_async_v3.assert_called_once_with(7)
    context.execute_async_v3.return_value = False
    with pytest.raises(PerceptionError, match="could not run"):
        step()
    runtime.deserialize_cuda_engine.return_value = None
    with pytest.raises(PerceptionError, match="cannot load its engine on Orin"):
        bind(*arguments)
