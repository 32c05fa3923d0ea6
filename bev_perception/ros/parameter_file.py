"""Reads a ROS 2 parameter file without ROS."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bev_perception.errors import PerceptionError
from bev_perception.ros.limited_yaml import load_limited
from bev_perception.seam.family import Family
from bev_perception.seam.pipeline import AnySettings
from bev_perception.validation import validated

_ROS_PARAMETERS = {"use_sim_time", "start_type_description_service", "qos_overrides"}
_WILDCARDS = {"*": r"/(?!\*\*)[^/]+", "**": r"(/[^/]+)*"}
"""What each wildcard stands for: one part of a name, or any number of parts."""


class _Section(NamedTuple):
    """The parameters under one name of a file. Any part of the name may be a wildcard."""

    parts: tuple[str, ...]
    values: dict[str, Any]

    @property
    def node(self) -> str:
        return self.parts[-1] if self.parts else ""

    def full_name(self, node: str) -> str:
        """Return the name that a node must have for this section to apply to it."""
        namespace = self.parts if self.node == "**" else self.parts[:-1]
        return "/".join(["", *namespace, node])

    def applies_to(self, full_name: str) -> bool:
        patterns = [_WILDCARDS.get(part, f"/{re.escape(part)}") for part in self.parts]
        return bool(re.fullmatch("".join(patterns), full_name))


def read_settings(
    family: Family[AnySettings, Any, Any], path: Path | None, **options: object
) -> AnySettings:
    """Return the settings of a family's node. Options override the file, unless they are None."""
    known = family.settings_type.model_fields
    values = read_parameters(path, family.node_name, known) if path else {}
    return validated(family.settings_type, values | own_parameters(options), path or "options")


def own_parameters(values: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out the parameters that are blank, and those that rclpy itself reads."""
    return {
        name: value
        for name, value in values.items()
        if value is not None and name.split(".")[0] not in _ROS_PARAMETERS
    }


def read_parameters(path: Path, node: str, known: Collection[str] = ()) -> dict[str, Any]:
    """Return the parameters given to the node of that name, in whichever namespace it is.

    The `known` names of its parameters tell a wildcard for this node from one for other nodes.
    """
    return _parameters_of(node, list(_sections(load_limited(path))), known, path)


def named_model(path: Path, preferred_node: str) -> object:
    """Return the file's model, if it names one. Of several, it is that of the preferred node."""
    sections = list(_sections(load_limited(path)))
    models = {each.node: each.values["model"] for each in sections if each.values.get("model")}
    if preferred_node not in models and len(set(map(str, models.values()))) > 1:
        raise PerceptionError(f"{path} names several models: give --model")
    if not models:
        return None
    node = preferred_node if preferred_node in models else next(iter(models))
    if node not in _WILDCARDS:
        _parameters_of(node, sections, (), path)  # Two robots are refused before a model is.
    return models[node]


def _parameters_of(
    node: str, all_sections: Sequence[_Section], known: Collection[str], path: Path
) -> dict[str, Any]:
    """Return a node's parameters, or refuse if several nodes of its name have different ones."""
    sections = [section for section in all_sections if section.node in (node, *_WILDCARDS)]
    if not sections:
        raise PerceptionError(f"{path} has no ros__parameters under '/**' or '{node}'")
    names = _full_names(node, sections, known)
    first, *others = [_merged(sections, name) for name in names]
    if any(other != first for other in others):
        raise PerceptionError(
            f"{path} sets up {' and '.join(names)} differently, and nothing says which is meant: "
            "give a file with only one of them"
        )
    return first


def _full_names(node: str, sections: Sequence[_Section], known: Collection[str]) -> list[str]:
    """Return the full name of each node of that name which the sections set up."""

    def is_for_node(section: _Section) -> bool:
        names = own_parameters(section.values)
        return section.node == node or (bool(names) and all(name in known for name in names))

    # Failing all else, a misspelt name must reach the node, which then names it.
    meant = list(filter(is_for_node, sections)) or sections
    by_name = {section.full_name(node): section for section in meant}
    most_specific = [
        name
        for name, section in by_name.items()
        if not any(section.applies_to(other) for other in by_name if other != name)
    ]
    return most_specific or list(by_name)


def _merged(sections: Sequence[_Section], full_name: str) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for section in sections:
        if section.applies_to(full_name):
            merged |= section.values
    return own_parameters(merged)


def _sections(tree: object, parts: tuple[str, ...] = ()) -> Iterator[_Section]:
    """Yield the sections of a file. A name may be spread over several levels."""
    if not isinstance(tree, dict):
        return
    for key, value in tree.items():
        if key != "ros__parameters":
            yield from _sections(value, (*parts, *filter(None, str(key).split("/"))))
        elif isinstance(value, dict | None):
            yield _Section(parts, {str(name): given for name, given in (value or {}).items()})
