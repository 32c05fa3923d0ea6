"""Zero-copy views of image messages, from rclpy or from a bag."""

import re
from typing import Any

import numpy as np

from bev_perception.arrays import Array
from bev_perception.errors import InputError, SetupError
from bev_perception.sensors.cameras.camera import MAX_IMAGE_SIDE
from bev_perception.sensors.image import (
    CompressedImage,
    RawImage,
    StoredImage,
    SubsampledImage,
    require_size,
)

# Bytes in a pixel, and where red, green and blue lie among them.
_PLAIN = {
    "rgb8": (3, (0, 1, 2)),
    "bgr8": (3, (2, 1, 0)),
    "8UC3": (3, (2, 1, 0)),
    "rgba8": (4, (0, 1, 2)),
    "bgra8": (4, (2, 1, 0)),
    "8UC4": (4, (2, 1, 0)),
    "mono8": (1, (0, 0, 0)),
    "8UC1": (1, (0, 0, 0)),
}
_PACKED_YUV = {"uyvy": "uyvy", "yuv422": "uyvy", "yuyv": "yuyv", "yuv422_yuy2": "yuyv"}
_PLANAR_YUV = "nv12", "nv21"
_BAYER = re.compile(r"bayer_(rggb|grbg|gbrg|bggr)(8|16)\b")


def image_from_message(
    message: Any, topic: str, size: tuple[int, int] | None = None
) -> StoredImage:
    """View a sensor_msgs/Image or CompressedImage, which must have any calibrated size."""
    if hasattr(message, "format"):
        data = bytes(message.data)
        size = size or within_limits(CompressedImage.size_of(data, topic), topic)
        file = CompressedImage(data, size, topic)
        # image_transport compresses a mosaic as grey, unless it says that it made colour.
        mosaic = not message.format.endswith(("bgr8", "rgb8")) and _BAYER.match(message.format)
        return _subsampled(file, mosaic[1], size, topic) if mosaic else file

    size = size or within_limits((message.width, message.height), topic)
    require_size(topic, (message.width, message.height), size)
    encoding, (width, height) = message.encoding, size
    if encoding in _PLAIN:
        pixel_bytes, rgb_channels = _PLAIN[encoding]
        return RawImage(pixel_rows(message, topic, height, pixel_bytes, message.step), rgb_channels)
    if encoding in _PACKED_YUV:
        samples, layout = pixel_rows(message, topic, height, 2, message.step), _PACKED_YUV[encoding]
    elif encoding in _PLANAR_YUV:
        # Some drivers count the colour plane in `step`, so that step * height is the data's size.
        step = width if len(message.data) == width * height * 3 // 2 else message.step
        samples, layout = pixel_rows(message, topic, height * 3 // 2, 1, step), encoding
    elif mosaic := _BAYER.fullmatch(encoding):
        samples, layout = (
            pixel_rows(message, topic, height, int(mosaic[2]) // 8, message.step),
            mosaic[1],
        )
        samples = samples[..., :1] if message.is_bigendian else samples[..., -1:]
    else:
        known = ", ".join([*_PLAIN, *_PACKED_YUV, *_PLANAR_YUV, "bayer_*"])
        raise SetupError(f"{topic} has the encoding {encoding!r}: send one of {known}")
    return _subsampled(RawImage(samples), layout, size, topic)


def within_limits(size: tuple[int, int], topic: str) -> tuple[int, int]:
    if not 0 < min(size) <= max(size) <= MAX_IMAGE_SIDE:
        raise SetupError(
            f"{topic} sent {size[0]}x{size[1]} pixels: a side must have 1 to {MAX_IMAGE_SIDE}"
        )
    return size


def is_depth(message: Any) -> bool:
    encoding = message.format if hasattr(message, "format") else message.encoding
    return encoding.startswith(("16UC1", "32FC1", "mono16"))


def is_colour(message: Any) -> bool:
    encoding = message.format if hasattr(message, "format") else message.encoding
    return not (is_depth(message) or encoding.startswith(("mono", "8UC1")))


def pixel_rows(message: Any, topic: str, rows: int, pixel_bytes: int, step: int) -> Array:
    data, row_bytes = np.frombuffer(message.data, np.uint8), message.width * pixel_bytes
    if step < row_bytes or data.size < rows * step:
        raise InputError(
            f"{topic} sent too few bytes, or too small a step, "
            f"for {message.width}x{message.height} {message.encoding}"
        )
    return data[: rows * step].reshape(rows, step)[:, :row_bytes].reshape(rows, -1, pixel_bytes)


def _subsampled(
    samples: RawImage | CompressedImage, layout: str, size: tuple[int, int], topic: str
) -> SubsampledImage:
    paired_sides = size if layout in _PLANAR_YUV else size[:1] if layout in _PACKED_YUV else ()
    if min(size) < 4 or any(side % 2 for side in paired_sides):
        raise SetupError(
            f"{topic} carries {size[0]}x{size[1]} {layout}: send even sides of 4 pixels or more"
        )
    return SubsampledImage(samples, layout, size)
