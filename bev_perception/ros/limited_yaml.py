"""Loads a parameter file's YAML, within limits that keep a wrong file from taking all memory."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import yaml

from bev_perception.errors import PerceptionError

LARGEST_BYTES = 1 << 20
MOST_LEVELS = 32
MOST_VALUES = 20_000
"""The limit on names, values and collections together. An alias counts as all that it repeats."""


@dataclass
class _Extent:
    """The size of a YAML value, once its aliases are written out."""

    values: int = 1
    levels: int = 0
    anchor: str | None = None


def load_limited(path: Path) -> object:
    """Return the content of a YAML file that is within the limits."""
    text = read_limited(path)
    try:
        return yaml.safe_load(text)
    except (yaml.YAMLError, ValueError) as error:  # An impossible date is a ValueError.
        raise PerceptionError(f"{path} is not valid YAML: {error}") from error


def read_limited(path: Path) -> bytes:
    """Return a file's bytes, or refuse it if it is past a limit. It may still be invalid YAML."""
    with path.expanduser().open("rb") as file:
        text = file.read(LARGEST_BYTES + 1)
    with suppress(yaml.YAMLError):
        if excess := _excess(text):
            raise PerceptionError(
                f"{path} has more than {excess}, which is the limit of a parameter file: "
                "give one that holds only the node's parameters"
            )
    return text


def _excess(text: bytes) -> str | None:
    """Name the limit that the text is past, if any. It is parsed with no recursion."""
    if len(text) > LARGEST_BYTES:
        return f"{LARGEST_BYTES >> 20} MiB"
    values = 0
    unfinished = [_Extent()]
    anchored: dict[str | None, _Extent] = {}
    for event in yaml.parse(text, yaml.SafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            unfinished.append(_Extent(levels=1, anchor=event.anchor))
            # Until it ends, an alias of it would make it endlessly deep.
            anchored[event.anchor] = _Extent(levels=MOST_LEVELS)
            finished = _Extent(values=0)
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            finished = unfinished.pop()
            anchored[finished.anchor] = finished
        elif isinstance(event, yaml.AliasEvent | yaml.ScalarEvent):
            is_alias = isinstance(event, yaml.AliasEvent)
            finished = anchored.get(event.anchor, _Extent()) if is_alias else _Extent()
            values += finished.values
        else:
            continue
        parent = unfinished[-1]
        parent.values += finished.values
        parent.levels = max(parent.levels, finished.levels + 1)
        if len(unfinished) - 1 + finished.levels > MOST_LEVELS:
            return f"{MOST_LEVELS} levels of nesting"
        if values > MOST_VALUES:
            return f"{MOST_VALUES} values"
    return None
