"""Describes what a detector runs on, since scores and times depend on it."""

import platform
import re
from functools import cache
from importlib.metadata import distributions

from bev_perception.engines.engine import Engine

_DECISIVE = re.compile(r"cuda|numpy|nvidia|onnx|opencv|pillow|rosbags|scipy|tensorrt|torch", re.I)
"""The libraries that read, decode, infer or score have names that start so."""


def describe_runtime(engine: Engine) -> dict[str, str]:
    """Return the engine, its device, and the versions of Python and of the libraries."""
    gpu = engine.gpu
    return {
        "engine": f"{engine.name} {engine.version}",
        "device": f"{gpu.name}, driver {gpu.driver_version}" if gpu else "CPU",
        "Python": f"{platform.python_version()} on {platform.machine()}",
        **_library_versions(),
    }


@cache
def _library_versions() -> dict[str, str]:
    versions: dict[str, str] = {}
    for distribution in distributions():
        name = distribution.metadata.get("Name") or ""
        if _DECISIVE.match(name):
            versions.setdefault(name, distribution.version)  # The first hides any others.
    return versions
