"""Whether this machine has what the node needs: a GPU, an engine, ROS, and room in DDS."""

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


def machine_findings() -> Iterator[Finding]:
    yield _gpu()
    yield from map(_engine, [EngineName.TENSORRT, EngineName.TORCH, EngineName.ONNXRUNTIME])
    for module, loss in (
        ("rclpy", "only bags can be read"),
        ("autoware_perception_msgs", "the node has no ~/objects"),
    ):
        found = find_spec(module)
        yield Finding(
            "ok" if found else "warn", module, "found" if found else f"not found, so {loss}"
        )
    yield _profile()
    yield from _buffers()


def _gpu() -> Finding:
    try:
        with extras.installed_by(extras.CUDA):
            from bev_perception.compute.gpu import CudaStream
        gpu = CudaStream()
    except Exception as error:  # Drivers and libraries fail in many ways.
        return Finding("warn", "GPU", str(error))
    major, minor = divmod(gpu.driver_version // 10, 100)
    return Finding("ok", "GPU", f"{gpu.name} ({gpu.architecture}), driver for CUDA {major}.{minor}")


def _engine(name: EngineName) -> Finding:
    try:
        open_engine(name)
    except Exception as error:
        return Finding("warn", f"Engine {name.value}", str(error))
    return Finding("ok", f"Engine {name.value}", "available")


def _profile() -> Finding:
    middleware = os.environ.get("RMW_IMPLEMENTATION") or "rmw_fastrtps_cpp"
    if "fastrtps" not in middleware:
        return Finding("warn", "DDS", f"{middleware} is in use: size its buffers for your images")
    if variables := profile_variables(os.environ):
        export = " ".join(f"export {name}={value}" for name, value in variables.items())
        return Finding("warn", "DDS", f"before you start drivers of raw images, run: {export}")
    return Finding("ok", "DDS", "Fast DDS has been configured")


def _buffers() -> Iterator[Finding]:
    shared_memory, socket_limit = Path("/dev/shm"), Path("/proc/sys/net/core/rmem_max")
    free = shutil.disk_usage(shared_memory).free if shared_memory.exists() else 0
    if free < 2 * SEGMENT_BYTES:
        need = f"and a driver and the node take {2 * SEGMENT_BYTES // _MIB}: raise --shm-size"
        yield Finding("warn", "/dev/shm", f"{free // _MIB} MiB are free, {need}")
    else:
        yield Finding("ok", "/dev/shm", f"{free // _MIB} MiB are free")
    if socket_limit.exists():
        limit = int(socket_limit.read_text())
        if limit < _LEAST_SOCKET_BUFFER:
            remedy = f"sysctl -w net.core.rmem_max={_LEAST_SOCKET_BUFFER}"
            yield Finding("warn", "rmem_max", f"{limit} loses images from other hosts: {remedy}")
        else:
            yield Finding("ok", "rmem_max", f"{limit} bytes")
