import fcntl
import os
from functools import partial
from importlib.util import find_spec

import pytest
from hypothesis import HealthCheck, settings

from bev_perception.errors import PerceptionError
from test import small_models

# Ray reads this when it is first imported, by whichever test. It keeps Ray on loopback.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"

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


def lack_of_gpu(reason):
    """Skip the test, or fail it on a machine that is meant to have a GPU."""
    if os.environ.get("BEV_REQUIRE_GPU") == "1":
        pytest.fail(f"BEV_REQUIRE_GPU is set, but {reason}", pytrace=False)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def gpu():
    try:
        from bev_perception.compute.gpu import CudaStream

        return CudaStream()
    except (ImportError, PerceptionError) as error:
        lack_of_gpu(str(error))


@pytest.fixture(scope="session")
def torch_gpu(gpu):
    """The GPU, if PyTorch can use it too."""
    if not pytest.importorskip("torch").cuda.is_available():
        lack_of_gpu("this PyTorch has no CUDA")
    return gpu


@pytest.fixture(scope="session", params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    """The GPU, or None."""
    return request.getfixturevalue("gpu") if request.param == "gpu" else None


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
    if request.param == "torch":
        request.getfixturevalue("torch_gpu")
    if request.param == "tensorrt" and not find_spec("tensorrt"):
        rtx_runs_here = gpu.architecture in ("sm_75", "sm_86", "sm_89", "sm_120", "sm_121")
        if not (find_spec("tensorrt_rtx") and rtx_runs_here):
            pytest.skip("no TensorRT for this GPU is installed")
    return request.param


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """Gives the folder of that name, made by whichever worker first asks for it."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root

    def folder(name, make):
        with (root / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (root / name).exists():
                make(root / name)
        return root / name

    return folder


@pytest.fixture(scope="session")
def small_model(made_once):
    """Gives the folder of a model that small_models.py names."""
    return lambda name="temporal": made_once(name, partial(small_models.write, name))


@pytest.fixture(scope="session")
def seeded_model(made_once):
    """Gives the folder imported from a golden case's checkpoint."""
    return lambda case: made_once(case.model_name, case.import_model)


@pytest.fixture(scope="session")
def ros():
    """rclpy on loopback, in a domain of this process's own, with the shipped DDS profile."""
    rclpy = pytest.importorskip("rclpy")
    from bev_perception.ros.dds import profile_variables

    os.environ.pop("ROS_STATIC_PEERS", None)
    os.environ["ROS_DOMAIN_ID"] = str(20 + os.getpid() % 80)
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    with pytest.MonkeyPatch.context() as patch:  # The node must find the profile by itself.
        for name, value in profile_variables(os.environ).items():
            patch.setenv(name, value)
        rclpy.init()
        peer = rclpy.create_node("peer")
    yield peer
    rclpy.try_shutdown()


@pytest.fixture
def start_node(ros, tmp_path):
    from test.ros.live import LiveNode

    started = []

    def start(*arguments, script="bevdet4d", **parameters):
        started.append(LiveNode(tmp_path, script, arguments, parameters))
        return started[-1]

    yield start
    for node in started:
        node.close()
