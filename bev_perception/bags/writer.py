"""Writes a rosbag2 folder, with /tf_static latched."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rosbags.interfaces import (
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)
from rosbags.rosbag2 import StoragePlugin, Writer

from bev_perception.atomic import staged
from bev_perception.messages.typestore import serialised, typestore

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


def write_bag(path: Path, messages: Iterable[tuple[int, str, Any]], storage: str = "MCAP") -> Path:
    """Takes each recording time, topic and message."""
    connections = {}
    with (
        staged(path) as draft,
        Writer(draft, version=8, storage_plugin=StoragePlugin[storage]) as bag,
    ):
        for time, topic, message in messages:
            if topic not in connections:
                qos = [_LATCHED] if topic == "/tf_static" else []
                connections[topic] = bag.add_connection(
                    topic, message.__msgtype__, typestore=typestore(), offered_qos_profiles=qos
                )
            bag.write(connections[topic], time, serialised(message))
    return path
