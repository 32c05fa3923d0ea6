"""Reads a ROS 2 parameter file without ROS."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from bev_perception.errors import PerceptionError

ROS_PARAMETERS = {"use_sim_time", "start_type_description_service", "qos_overrides"}
"""Those that rclpy itself reads."""


def read_parameters(path: Path, node: str) -> dict[str, Any]:
    """The parameters given to the node of that name, in any namespace, or to a wildcard."""
    try:
        document = yaml.safe_load(path.expanduser().read_bytes())
    except yaml.YAMLError as error:
        raise PerceptionError(f"{path} is not valid YAML: {error}") from error
    sections = [values for name, values in _sections(document) if name in (node, "*", "**")]
    if not sections:
        raise PerceptionError(f"{path} has no ros__parameters under '/**' or '{node}'")
    merged = {key: value for section in sections for key, value in section.items()}
    return {key: value for key, value in merged.items() if key.split(".")[0] not in ROS_PARAMETERS}


def _sections(tree: object, name: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    for key, value in tree.items() if isinstance(tree, dict) else ():
        if key != "ros__parameters":
            yield from _sections(value, str(key).rpartition("/")[2])
        elif isinstance(value, dict | None):
            yield name, {str(parameter): given for parameter, given in (value or {}).items()}
