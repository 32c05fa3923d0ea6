"""Reads a ROS 2 parameter file without ROS."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from bev_perception.errors import PerceptionError

_ROS_PARAMETERS = {"use_sim_time", "start_type_description_service", "qos_overrides"}


def own_parameters(values: Mapping[str, Any]) -> dict[str, Any]:
    """Without those that are left blank, and those that rclpy itself reads."""
    return {
        name: value
        for name, value in values.items()
        if value is not None and name.split(".")[0] not in _ROS_PARAMETERS
    }


def read_parameters(path: Path, node: str) -> dict[str, Any]:
    """The parameters given to the node of that name, in any namespace, or to a wildcard."""
    sections = [values for name, values in _sections(_document(path)) if name in (node, "*", "**")]
    if not sections:
        raise PerceptionError(f"{path} has no ros__parameters under '/**' or '{node}'")
    return own_parameters({key: value for section in sections for key, value in section.items()})


def named_model(path: Path) -> object:
    """The file's model, if any. Where it has several, that of bevdet4d."""
    models = {name: each["model"] for name, each in _sections(_document(path)) if each.get("model")}
    if len(set(map(str, models.values()))) > 1 and "bevdet4d" not in models:
        raise PerceptionError(f"{path} names several models: give --model")
    return models.get("bevdet4d") or next(iter(models.values()), None)


def _document(path: Path) -> object:
    try:
        return yaml.safe_load(path.expanduser().read_bytes())
    except yaml.YAMLError as error:
        raise PerceptionError(f"{path} is not valid YAML: {error}") from error


def _sections(tree: object, name: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    for key, value in tree.items() if isinstance(tree, dict) else ():
        if key != "ros__parameters":
            yield from _sections(value, str(key).rpartition("/")[2])
        elif isinstance(value, dict | None):
            yield name, {str(parameter): given for parameter, given in (value or {}).items()}
