"""Messages without ROS."""

from functools import cache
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
    _, fields = typestore().fielddefs[kind]
    return typestore().types[kind](*(_zero(*description) for _, description in fields))


def _zero(node: Nodetype, detail: Any) -> Any:
    if node == Nodetype.NAME:
        return blank(detail)
    if node == Nodetype.BASE:
        return {"string": "", "bool": False}.get(detail[0], 0)
    (element_node, element), length = detail
    if element_node == Nodetype.NAME:
        return []
    return np.zeros(length if node == Nodetype.ARRAY else 0, element[0])


def serialised(message: Any, kind: str = "") -> bytes:
    return bytes(typestore().serialize_cdr(message, kind or message.__msgtype__))
