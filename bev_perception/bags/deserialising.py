"""Turns a channel's bytes into messages. A type's definition is parsed only once it is needed."""

import re
from contextlib import suppress
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import zstandard
from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from bev_perception.bags.source import CAMERA_INFO
from bev_perception.bags.storage.contents import ROS1, Channel, Definition
from bev_perception.errors import PerceptionError
from bev_perception.messages.typestore import typestore

SERIALISATIONS = "cdr", "", ROS1
"""The serialisations that can be read. A ROS 2 bag that names none has CDR."""
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_IDL_HEADING = re.compile(r"^={80}\nIDL: .*\n", re.MULTILINE)


def deserialise(channel: Channel, data: bytes) -> Any:
    """Return the message that these bytes of a channel hold."""
    kind = channel.definition.name
    is_ros1 = channel.serialisation == ROS1
    types = _types_of(channel.definition, is_ros1)
    if types is None:
        raise PerceptionError(
            f"{channel.topic} cannot be read, since the bag has no usable definition of {kind}: "
            "record it where that type's package is installed"
        )
    if not is_ros1:
        if data.startswith(_ZSTD_MAGIC):  # The recorder compressed each message by itself.
            data = zstandard.ZstdDecompressor().decompressobj().decompress(data)
        return types.deserialize_cdr(data, kind)
    message = types.deserialize_ros1(data, kind)
    if kind == CAMERA_INFO:  # ROS 1 writes D, K, R and P in capitals.
        return SimpleNamespace(**{name.lower(): value for name, value in vars(message).items()})
    return message


@lru_cache(maxsize=64)
def _types_of(definition: Definition, is_ros1: bool) -> Typestore | None:
    """Return the types of a definition, or else our own if they have one of its name."""
    if definition.text:
        with suppress(Exception):  # The parsers and the code generator fail in many ways.
            return _parse(definition)
    is_known = not is_ros1 and definition.name in typestore().types
    return typestore() if is_known else None


def _parse(definition: Definition) -> Typestore:
    types = {}
    if definition.language.endswith("idl"):
        for text in filter(None, _IDL_HEADING.split(definition.text)):
            types.update(get_types_from_idl(text))
    else:
        types.update(get_types_from_msg(definition.text, definition.name))
    store = get_typestore(Stores.EMPTY)
    store.register(types)
    store.get_msgdef(definition.name)  # It raises if the type of a field is not defined.
    return store
