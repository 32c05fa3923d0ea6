"""Messages without ROS."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore


@cache
def typestore() -> Typestore:
    store = get_typestore(Stores.ROS2_JAZZY)
    packages = yaml.safe_load(Path(__file__).with_name("definitions.yaml").read_bytes())
    for package, messages in packages.items():
        for name, fields in messages.items():
            store.register(get_types_from_msg("\n".join(fields), f"{package}/msg/{name}"))
    return store


def blank(kind: str) -> Any:
    """A message of zeros and empty sequences."""
    return _maker(kind)()


@cache
def _maker(kind: str) -> Callable[[], Any]:
    message, (_, fields) = typestore().types[kind], typestore().fielddefs[kind]
    makers = [_field_maker(*description) for _, description in fields]
    return lambda: message(*[make() for make in makers])


def _field_maker(node: Nodetype, detail: Any) -> Callable[[], Any]:
    if node == Nodetype.NAME:
        return _maker(detail)
    if node == Nodetype.BASE:
        return str if detail[0] == "string" else bool if detail[0] == "bool" else int
    (element_node, element), length = detail
    if element_node == Nodetype.NAME:
        return list
    return partial(np.zeros, length if node == Nodetype.ARRAY else 0, element[0])


def serialised(message: Any, kind: str = "") -> bytes:
    return bytes(typestore().serialize_cdr(message, kind or message.__msgtype__))
