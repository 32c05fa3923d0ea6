"""Reads a ROS 2 parameter file without ROS."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from bev_perception.errors import PerceptionError
from bev_perception.seam.family import Family
from bev_perception.seam.pipeline import AnySettings
from bev_perception.validation import validated

_ROS_PARAMETERS = {"use_sim_time", "start_type_description_service", "qos_overrides"}


def read_settings(
    family: Family[AnySettings, Any, Any], path: Path | None, **options: object
) -> AnySettings:
    """Return the settings of a family's node. Options override the file, unless they are None."""
    values = read_parameters(path, family.node_name) if path else {}
    return validated(family.settings_type, values | own_parameters(options), path or "options")


def own_parameters(values: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out the parameters that are blank, and those that rclpy itself reads."""
    return {
        name: value
        for name, value in values.items()
        if value is not None and name.split(".")[0] not in _ROS_PARAMETERS
    }


def read_parameters(path: Path, node: str) -> dict[str, Any]:
    """Return the parameters given to the node of that name, in any namespace, or to a wildcard."""
    sections = [values for name, values in _sections(_load(path)) if name in (node, "*", "**")]
    if not sections:
        raise PerceptionError(f"{path} has no ros__parameters under '/**' or '{node}'")
    merged: dict[str, Any] = {}
    for section in sections:
        merged |= section
    return own_parameters(merged)


def named_model(path: Path, preferred_node: str) -> object:
    """Return the file's model, if it names one. Of several, it is that of the preferred node."""
    sections = _sections(_load(path))
    models = {node: values["model"] for node, values in sections if values.get("model")}
    if preferred_node in models:
        return models[preferred_node]
    if len(set(map(str, models.values()))) > 1:
        raise PerceptionError(f"{path} names several models: give --model")
    return next(iter(models.values()), None)


def _load(path: Path) -> object:
    try:
        return yaml.safe_load(path.expanduser().read_bytes())
    except yaml.YAMLError as error:
        raise PerceptionError(f"{path} is not valid YAML: {error}") from error


def _sections(tree: object, node: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the name of each node, without its namespace, and its parameters."""
    if not isinstance(tree, dict):
        return
    for key, value in tree.items():
        if key != "ros__parameters":
            yield from _sections(value, str(key).rpartition("/")[2])
        elif isinstance(value, dict | None):
            yield node, {str(name): given for name, given in (value or {}).items()}
