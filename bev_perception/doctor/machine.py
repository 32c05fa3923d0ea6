"""Checks that this machine has what the node needs: a GPU, an engine, ROS, and room in DDS."""

import os
import shutil
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from bev_perception import extras
from bev_perception.engines.engine import EngineName, open_engine
from bev_perception.recordings.survey import Finding
from bev_perception.ros.dds import SEGMENT_BYTES, profile_variables

_MIB = 1 << 20
_LEAST_SOCKET_BUFFER = 4 * _MIB
_SHARED_MEMORY = Path("/dev/shm")
_SOCKET_BUFFER_LIMIT = Path("/proc/sys/net/core/rmem_max")


def machine_findings() -> Iterator[Finding]:
    """Check the GPU, each engine, ROS and DDS, and yield one finding for each check."""
    yield _check_gpu()
    for engine in (EngineName.TENSORRT, EngineName.TORCH, EngineName.ONNXRUNTIME):
        yield _check_engine(engine)
    yield _check_module("rclpy", without_it="only bags can be read")
    yield _check_module("autoware_perception_msgs", without_it="the node has no ~/objects")
    yield _check_dds_profile()
    yield _check_shared_memory()
    if _SOCKET_BUFFER_LIMIT.exists():
        yield _check_socket_buffer()


def _check_gpu() -> Finding:
    try:
        with extras.installed_by(extras.CUDA):
            from bev_perception.compute.gpu import CudaStream
        gpu = CudaStream()
    except Exception as error:  # Drivers and libraries fail in many ways.
        return Finding("warn", "GPU", str(error))
    # CUDA gives its version as 1000 * major + 10 * minor.
    major, minor = divmod(gpu.driver_version // 10, 100)
    return Finding("ok", "GPU", f"{gpu.name} ({gpu.architecture}), driver for CUDA {major}.{minor}")


def _check_engine(name: EngineName) -> Finding:
    subject = f"Engine {name.value}"
    try:
        open_engine(name)
    except Exception as error:
        return Finding("warn", subject, str(error))
    return Finding("ok", subject, "available")


def _check_module(module: str, without_it: str) -> Finding:
    if find_spec(module):
        return Finding("ok", module, "found")
    return Finding("warn", module, f"not found, so {without_it}")


def _check_dds_profile() -> Finding:
    middleware = os.environ.get("RMW_IMPLEMENTATION") or "rmw_fastrtps_cpp"
    if "fastrtps" not in middleware:
        return Finding("warn", "DDS", f"{middleware} is in use: size its buffers for your images")
    if variables := profile_variables(os.environ):
        export = " ".join(f"export {name}={value}" for name, value in variables.items())
        return Finding("warn", "DDS", f"before you start drivers of raw images, run: {export}")
    return Finding("ok", "DDS", "Fast DDS has been configured")


def _check_shared_memory() -> Finding:
    free = shutil.disk_usage(_SHARED_MEMORY).free if _SHARED_MEMORY.exists() else 0
    needed = 2 * SEGMENT_BYTES
    room = f"{free // _MIB} MiB are free"
    if free < needed:
        shortage = f"{room}, and a driver and the node take {needed // _MIB}: raise --shm-size"
        return Finding("warn", "/dev/shm", shortage)
    return Finding("ok", "/dev/shm", room)


def _check_socket_buffer() -> Finding:
    limit = int(_SOCKET_BUFFER_LIMIT.read_text())
    if limit < _LEAST_SOCKET_BUFFER:
        remedy = f"sysctl -w net.core.rmem_max={_LEAST_SOCKET_BUFFER}"
        return Finding("warn", "rmem_max", f"{limit} loses images from other hosts: {remedy}")
    return Finding("ok", "rmem_max", f"{limit} bytes")
