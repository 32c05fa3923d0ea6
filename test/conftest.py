import os
from importlib.util import find_spec

import pytest
from hypothesis import HealthCheck, settings

from bev_perception.errors import PerceptionError
from bev_perception.networks.bevdet_import import write_model
from test import small_models

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def gpu():
    try:
        return pytest.importorskip("bev_perception.ops.gpu").Gpu()
    except PerceptionError as error:
        pytest.skip(str(error))


@pytest.fixture(
    scope="session",
    params=[
        "onnxruntime",
        pytest.param("torch", marks=pytest.mark.gpu),
        pytest.param("tensorrt", marks=pytest.mark.gpu),
    ],
)
def engine(request):
    if request.param != "onnxruntime":
        gpu = request.getfixturevalue("gpu")
    if request.param == "torch" and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    if request.param == "tensorrt" and not find_spec("tensorrt"):
        rtx_runs_here = gpu.architecture in ("sm_75", "sm_86", "sm_89", "sm_120", "sm_121")
        if not (find_spec("tensorrt_rtx") and rtx_runs_here):
            pytest.skip("no TensorRT for this GPU is installed")
    return request.param


@pytest.fixture(scope="session")
def small_model(tmp_path_factory):
    """Gives the folder of a model in small_models.CONFIGS, exporting it when first asked."""
    root = tmp_path_factory.mktemp("models")

    def folder(name="temporal"):
        if not (root / name).exists():
            write_model(small_models.network(name), name, root / name)
        return root / name

    return folder


@pytest.fixture(scope="session")
def seeded_model(tmp_path_factory):
    """Gives the folder imported from a golden case's checkpoint."""
    root = tmp_path_factory.mktemp("seeded")

    def folder(case):
        path = root / f"{case.config_name}-{case.seed}"
        if not path.exists():
            case.import_model(path)
        return path

    return folder
