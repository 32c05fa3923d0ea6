"""Writes a rosbag2 folder, with /tf_static latched."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Final

from rosbags.interfaces import (
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)
from rosbags.rosbag2 import StoragePlugin, Writer

from bev_perception.atomic import written_atomically
from bev_perception.errors import PerceptionError
from bev_perception.messages.typestore import serialised, typestore

_METADATA_VERSION: Final = 8
_FOREVER = QosTime(0, 0)
_LATCHED = Qos(
    history=QosHistory.KEEP_LAST,
    depth=1,
    reliability=QosReliability.RELIABLE,
    durability=QosDurability.TRANSIENT_LOCAL,
    deadline=_FOREVER,
    lifespan=_FOREVER,
    liveliness=QosLiveliness.AUTOMATIC,
    liveliness_lease_duration=_FOREVER,
    avoid_ros_namespace_conventions=False,
)


@contextmanager
def bag_writer(path: Path, storage: str = "MCAP") -> Iterator[Callable[[int, str, Any], None]]:
    """Yield a function that writes a recording time, a topic and a message to a new bag.

    The bag appears only if the block succeeds. `storage` is "MCAP" or "SQLITE3".
    """
    connections = {}
    with (
        written_atomically(path) as draft,
        _naming_database_errors(path),
        Writer(draft, version=_METADATA_VERSION, storage_plugin=StoragePlugin[storage]) as bag,
    ):

        def write(time: int, topic: str, message: Any) -> None:
            if topic not in connections:
                qos_profiles = [_LATCHED] if topic == "/tf_static" else []
                connections[topic] = bag.add_connection(
                    topic,
                    message.__msgtype__,
                    typestore=typestore(),
                    offered_qos_profiles=qos_profiles,
                )
            bag.write(connections[topic], time, serialised(message))

        yield write


@contextmanager
def _naming_database_errors(path: Path) -> Iterator[None]:
    """Turn SQLite's own error, such as that for a full disk, into one that names the bag."""
    try:
        yield
    except sqlite3.OperationalError as error:
        raise PerceptionError(f"{path} cannot be written: {error}") from error


def write_bag(path: Path, messages: Iterable[tuple[int, str, Any]], storage: str = "MCAP") -> Path:
    """Write each recording time, topic and message to a new bag, and return the bag's path."""
    with bag_writer(path, storage) as write:
        for time, topic, message in messages:
            write(time, topic, message)
    return path
