import json
import shutil
from types import SimpleNamespace

import onnx
import pytest
import torch
from onnx import numpy_helper

from bev_perception.benchmark.stand_ins import texture
from bev_perception.bevdet.detector import Detector
from bev_perception.engines import engine as engines
from bev_perception.errors import GpuError, PerceptionError, UnavailableError
from bev_perception.instances.detector import InstanceDetector
from bev_perception.sensors.image import RawImage
from test.command import bev_perception


@pytest.fixture
def model(small_model, tmp_path):
    return shutil.copytree(small_model(), tmp_path / "model")


def test_wrong_weights_fail_the_self_check(model, engine):
    stage = onnx.load(model / "pre_process.onnx")
    weights = next(tensor for tensor in stage.graph.initializer if len(tensor.dims) == 4)
    weights.CopyFrom(numpy_helper.from_array(-numpy_helper.to_array(weights), weights.name))
    onnx.save(stage, model / "pre_process.onnx")
    with pytest.raises(PerceptionError, match=r"pre_process\.onnx failed its self-check"):
        Detector.load(model, 2, engine)


@pytest.mark.parametrize("file", ["model.json", "bev.onnx", "image.check.npz"])
def test_a_cut_or_missing_file_is_named(model, engine, file):
    (model / file).write_bytes((model / file).read_bytes()[:999])
    with pytest.raises(PerceptionError, match=file):
        Detector.load(model, 2, engine)
    (model / file).unlink()
    with pytest.raises(PerceptionError, match=file):
        Detector.load(model, 2, engine)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "format version 2.*upgrade"),
        ({"family": "other"}, "other model, not bevdet"),
        ({"config": {"depth_bins": 0}}, "depth_bins"),
        ({"config": {}}, "its config gives"),
    ],
)
def test_metadata_at_fault(model, change, message):
    metadata = json.loads((model / "model.json").read_text())
    (model / "model.json").write_text(json.dumps(metadata | change))
    with pytest.raises(PerceptionError, match=message):
        Detector.load(model, 2, "onnxruntime")


def test_auto_says_what_it_passed_over_and_a_named_engine_never_falls_back(model, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    auto = bev_perception("build", model)
    assert auto.returncode == 0
    assert auto.stderr.splitlines()[:3] == [
        "Not using tensorrt: no CUDA GPU and driver were found",
        "Not using torch: no CUDA GPU and driver were found",
        "Using onnxruntime on the CPU",
    ]
    named = bev_perception("build", model, "--engine", "torch")
    assert (named.returncode, named.stderr) == (1, "error: no CUDA GPU and driver were found\n")
    assert (
        "[cuda13]" in bev_perception("build", model, "--engine", "torch", without=["cuda"]).stderr
    )


ABSENT = UnavailableError("absent")


@pytest.mark.parametrize(
    ("tensorrt", "of_torch", "expected"),
    [
        (ABSENT, ABSENT, "onnxruntime"),
        (PerceptionError("cannot parse"), None, "torch"),
        (PerceptionError("cannot parse"), ABSENT, PerceptionError),
        (GpuError("CUDA failed"), None, GpuError),
        (ABSENT, GpuError("CUDA failed"), GpuError),
        (ABSENT, torch.OutOfMemoryError("out of memory"), GpuError),
    ],
)
def test_auto_takes_the_cpu_only_if_nothing_failed(monkeypatch, tensorrt, of_torch, expected):
    def build(engine):
        if error := {"tensorrt": tensorrt, "torch": of_torch}.get(engine.name):
            raise error
        return engine.name

    monkeypatch.setattr(engines, "open_engine", lambda n: SimpleNamespace(name=n.value, gpu=None))
    if isinstance(expected, str):
        assert engines.with_engine(engines.EngineName.AUTO, build) == expected
        return
    with pytest.raises(PerceptionError, match=r"onnxruntime\): (cannot|CUDA|out of)") as raised:
        engines.with_engine(engines.EngineName.AUTO, build)
    assert raised.type is expected


def test_a_driver_that_fails_is_not_taken_for_a_machine_without_a_gpu(model, monkeypatch):
    driver = pytest.importorskip("cuda.bindings.driver")
    monkeypatch.setattr(driver, "cuInit", lambda _: (driver.CUresult.CUDA_ERROR_UNKNOWN,))
    with pytest.raises(GpuError, match="CUDA_ERROR_UNKNOWN"):
        Detector.load(model, 2)
    monkeypatch.setattr(driver, "cuInit", lambda _: (driver.CUresult.CUDA_ERROR_NO_DEVICE,))
    assert Detector.load(model, 2).engine.name == "onnxruntime"


@pytest.mark.gpu
def test_a_model_outlasts_the_clean_up_of_a_compiled_one(torch_gpu, small_model):
    detector = InstanceDetector.load(small_model("solov2"), 1, "torch")
    images = [RawImage(texture((320, 180), 0))]
    [before] = detector.detect(images, 0.05)
    torch._C._cuda_clearCublasWorkspaces()  # As torch.compile does around each CUDA graph.
    torch.cuda.empty_cache()
    assert detector.detect(images, 0.05)[0].array.tobytes() == before.array.tobytes()
