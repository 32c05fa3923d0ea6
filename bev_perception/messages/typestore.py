"""Makes and serialises ROS messages with rosbags, which needs no ROS."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

_PYTHON_TYPES = {"string": str, "bool": bool}
"""The types that make an empty string and a false boolean. Every number starts as the integer 0."""


@cache
def typestore() -> Typestore:
    """Return the message types of ROS 2 Jazzy, together with those of definitions.yaml."""
    store = get_typestore(Stores.ROS2_JAZZY)
    packages = yaml.safe_load(Path(__file__).with_name("definitions.yaml").read_bytes())
    for package, messages in packages.items():
        for name, fields in messages.items():
            definition = "\n".join(fields)
            store.register(get_types_from_msg(definition, f"{package}/msg/{name}"))
    return store


def blank(message_type: str) -> Any:
    """Return a message of the named type that holds zeros and empty sequences."""
    make_message = _message_maker(message_type)
    return make_message()


def serialised(message: Any, kind: str = "") -> bytes:
    """Return a message as CDR bytes. `kind` names its type, if the message itself does not."""
    message_type = kind or message.__msgtype__
    return bytes(typestore().serialize_cdr(message, message_type))


@cache
def _message_maker(message_type: str) -> Callable[[], Any]:
    """Return a function that makes blank messages, so that a definition is walked only once."""
    message_class = typestore().types[message_type]
    _constants, fields = typestore().fielddefs[message_type]
    field_makers = [_field_maker(*description) for _name, description in fields]
    return lambda: message_class(*[make_field() for make_field in field_makers])


def _field_maker(node_type: Nodetype, detail: Any) -> Callable[[], Any]:
    """Return a function that makes the blank value of a field, from rosbags' description of it."""
    if node_type == Nodetype.NAME:  # The field is another message.
        return _message_maker(detail)
    if node_type == Nodetype.BASE:
        primitive = detail[0]
        return _PYTHON_TYPES.get(primitive, int)

    (element_node_type, element_detail), length = detail
    if element_node_type == Nodetype.NAME or element_detail[0] == "string":
        return list
    primitive = element_detail[0]
    has_fixed_length = node_type == Nodetype.ARRAY
    return partial(np.zeros, length if has_fixed_length else 0, primitive)
