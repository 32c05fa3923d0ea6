"""One view of the three messages that carry video, from rclpy or from a bag."""

import re
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, NamedTuple

_CODECS = {"h264": re.compile(r"[hx]\.?264|\bavc"), "hevc": re.compile(r"[hx]\.?265|hevc")}
"""FFmpeg's name for each codec, with what the names of its formats and encoders contain."""


class Packet(NamedTuple):
    """A message that holds one picture of a video."""

    header: Any
    format: str
    """The name of the codec or the encoder, which the encodings of the pixels may follow."""
    data: Any


def as_packet(message: Any) -> Packet | None:
    """View a message as a packet, unless it holds no video."""
    if isinstance(message, Packet):
        return message
    if hasattr(message, "timestamp"):  # foxglove_msgs/CompressedVideo
        header = SimpleNamespace(stamp=message.timestamp, frame_id=message.frame_id)
        return Packet(header, message.format, message.data)
    if hasattr(message, "pts"):  # ffmpeg_image_transport_msgs/FFMPEGPacket
        return Packet(message.header, message.encoding, message.data)
    if codec_of(getattr(message, "format", "")):  # sensor_msgs/CompressedImage
        return Packet(message.header, message.format, message.data)
    return None


def with_header(message: Any) -> Any:
    """Return a camera's message in a form that has a header, which CompressedVideo lacks."""
    return as_packet(message) or message


@lru_cache(maxsize=64)
def codec_of(format_name: str) -> str | None:
    """Return "h264" or "hevc" if a message's format names one of them."""
    lower_case = format_name.lower()
    return next((codec for codec, names in _CODECS.items() if names.search(lower_case)), None)
