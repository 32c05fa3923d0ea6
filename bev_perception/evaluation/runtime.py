"""Describes what a detector runs on, since scores and times depend on it."""

import platform
import re
from functools import cache
from importlib.metadata import distributions

from bev_perception.engines.engine import Engine

_RELEVANT_LIBRARY = re.compile(
    r"cuda|numpy|nvidia|onnx|opencv|pillow|rosbags|scipy|tensorrt|torch", re.IGNORECASE
)
"""The start of the name of each library that reads, decodes, infers or scores."""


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
        if _RELEVANT_LIBRARY.match(name):
            versions.setdefault(
                name, distribution.version
            )  # The first on the path is the one in use.
    return versions
