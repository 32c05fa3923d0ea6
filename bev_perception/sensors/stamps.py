"""The headers of messages: their TF frame, and their time as integer nanoseconds."""

from typing import Any

SECOND = 1_000_000_000
REWIND = 3 * SECOND // 4
"""The step back in a topic's stamps beyond which time has restarted. Less is a late message."""


def stamp_ns(message: Any) -> int:
    """Return the stamp in a message's header."""
    return message.header.stamp.sec * SECOND + message.header.stamp.nanosec


def stamped(message: Any, stamp_ns: int, frame_id: str) -> Any:
    """Fill in a message's header, and return the same message."""
    message.header.stamp.sec, message.header.stamp.nanosec = divmod(stamp_ns, SECOND)
    message.header.frame_id = frame_id
    return message


def frame_of(message: Any) -> str:
    """Return the TF frame that a message's header names, without a leading slash."""
    return message.header.frame_id.lstrip("/")
