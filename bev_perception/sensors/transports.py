"""The suffixes that image_transport's plugins add to the name of a camera's topic."""

VIDEO_TRANSPORTS = "/ffmpeg", "/foxglove", "/compressed_video", "/h264", "/h265"
COLOUR_TRANSPORTS = "/compressed", *VIDEO_TRANSPORTS
"""The transports of colour that can be decoded, the most preferred first."""
_TRANSPORTS = *COLOUR_TRANSPORTS, "/compressedDepth", "/zstd", "/theora"


def without_transport(image_topic: str) -> str:
    """Return the name of the raw topic of which a topic is a compressed form, or else its own."""
    return image_topic.rpartition("/")[0] if image_topic.endswith(_TRANSPORTS) else image_topic


def colour_forms(raw_topic: str) -> list[str]:
    """Return the topics on which a camera's colour may come, the most preferred first."""
    return [raw_topic + transport for transport in ("", *COLOUR_TRANSPORTS)]
