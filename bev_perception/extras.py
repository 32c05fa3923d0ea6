"""Optional dependencies, and the commands that install them."""

from collections.abc import Iterator
from contextlib import contextmanager

from bev_perception.errors import UnavailableError

TORCH = "pip install '.[torch]' in the bev_perception checkout"
CUDA = "pip install '.[cuda13]' (or '.[cuda12]') in the bev_perception checkout"
ONNX = "pip install onnx"
OPEN3D = "pip install '.[open3d]' in the bev_perception checkout"
RAY = "pip install '.[ray]' in the bev_perception checkout"
TORCHVISION = "pip install torchvision"
ROS = "source /opt/ros/DISTRO/setup.bash"
TENSORRT = "pip install tensorrt (or tensorrt-rtx)"


@contextmanager
def installed_by(command: str) -> Iterator[None]:
    """Turn a failed import into a message with the command that mends it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UnavailableError(f"{error.name} is not installed: run {command}") from error
    except ImportError as error:  # Such as a system library that its wheel lacks.
        raise UnavailableError(f"an installed package does not load: {error}") from error
