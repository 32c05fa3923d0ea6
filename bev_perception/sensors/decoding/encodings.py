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
"""The bytes in a pixel of each plain encoding, and where red, green and blue lie among them."""
_PACKED_YUV = {"uyvy": "uyvy", "yuv422": "uyvy", "yuyv": "yuyv", "yuv422_yuy2": "yuyv"}
"""The layout of each encoding in which two pixels of a row share their colour."""
_PLANAR_YUV = ("nv12", "nv21")
"""The encodings in which 2x2 pixels share their colour, which has a plane of its own."""
BAYER = re.compile(r"bayer_(?P<layout>rggb|grbg|gbrg|bggr)(?P<bits>8|16)\b")
_SHORTEST_SUBSAMPLED_SIDE = 4


def image_from_message(
    message: Any, topic: str, size: tuple[int, int] | None = None
) -> StoredImage:
    """View a sensor_msgs/Image or CompressedImage. It must have the calibrated `size`, if given."""
    if is_compressed_image(message):
        return _compressed_image(message, topic, size)

    size = size or within_limits((message.width, message.height), topic)
    require_size(topic, (message.width, message.height), size)
    if message.encoding in _PLAIN:
        pixel_bytes, rgb_channels = _PLAIN[message.encoding]
        pixels = pixel_rows(message, topic, message.height, pixel_bytes, message.step)
        return RawImage(pixels, rgb_channels)
    samples, layout = _samples_and_layout(message, topic, size)
    return _subsampled_image(RawImage(samples), layout, size, topic)


def is_compressed_image(message: Any) -> bool:
    """Tell a sensor_msgs/CompressedImage from an Image, whichever library made its class."""
    return hasattr(message, "format")


def is_depth(message: Any) -> bool:
    """Tell whether a raw or compressed image message has an encoding of depth."""
    return _encoding_or_format(message).startswith(("16UC1", "32FC1", "mono16"))


def is_colour(message: Any) -> bool:
    """Tell whether a raw or compressed image message shows colour that can be decoded."""
    is_grey = _encoding_or_format(message).startswith(("mono", "8UC1"))
    return not (is_measurement(message) or is_grey or is_zstd(message))


def is_measurement(message: Any) -> bool:
    """Tell whether an image holds depth, ids or other numbers that are not brightness."""
    is_wide = _encoding_or_format(message).startswith(("16S", "32S", "32F", "64F"))
    return is_wide or is_depth(message)


def is_zstd(message: Any) -> bool:
    """Tell whether an image message is of image_transport's zstd plugin, which is not decoded."""
    return "zstd" in _encoding_or_format(message)


def within_limits(size: tuple[int, int], topic: str) -> tuple[int, int]:
    """Return an image's size as it is, unless a side is empty or too long."""
    if not 0 < min(size) <= max(size) <= MAX_IMAGE_SIDE:
        raise SetupError(
            f"{topic} sent {size[0]}x{size[1]} pixels: a side must have 1 to {MAX_IMAGE_SIDE}"
        )
    return size


def message_dtype(message: Any, type_code: str) -> np.dtype[Any]:
    """Return the NumPy type of a code such as "u2", in the byte order of a message."""
    byte_order = ">" if message.is_bigendian else "<"
    return np.dtype(byte_order + type_code)


def pixel_rows(message: Any, topic: str, rows: int, pixel_bytes: int, step: int) -> Array:
    """View a raw image's data as bytes [row, column, byte]. Its rows are `step` bytes apart."""
    data = np.frombuffer(message.data, np.uint8)
    row_bytes = message.width * pixel_bytes
    if step < row_bytes or data.size < rows * step:
        raise InputError(
            f"{topic} sent too few bytes, or too small a step, "
            f"for {message.width}x{message.height} {message.encoding}"
        )
    padded_rows = data[: rows * step].reshape(rows, step)
    return padded_rows[:, :row_bytes].reshape(rows, -1, pixel_bytes)


def _encoding_or_format(message: Any) -> str:
    return message.format if is_compressed_image(message) else message.encoding


def _compressed_image(message: Any, topic: str, size: tuple[int, int] | None) -> StoredImage:
    if is_zstd(message):
        raise SetupError(f"{topic} uses the zstd transport: send raw, JPEG, PNG or video images")
    data = bytes(message.data)
    size = size or within_limits(CompressedImage.size_of(data, topic), topic)
    image = CompressedImage(data, size, topic)
    mosaic = BAYER.search(message.format)
    if not mosaic:
        return image
    # Some drivers claim to have made colour of a mosaic that they compressed as it was.
    claims_colour = message.format.rstrip().endswith(("bgr8", "rgb8", "bgr16", "rgb16"))
    if claims_colour and not image.is_grey:
        return image
    return _subsampled_image(image, mosaic["layout"], size, topic)


def _samples_and_layout(message: Any, topic: str, size: tuple[int, int]) -> tuple[Array, str]:
    """View the samples of a raw YUV or Bayer image, and name their layout."""
    encoding = message.encoding
    width, height = size
    if encoding in _PACKED_YUV:
        samples = pixel_rows(message, topic, height, pixel_bytes=2, step=message.step)
        return samples, _PACKED_YUV[encoding]

    if encoding in _PLANAR_YUV:
        # Some drivers count the colour plane in `step`, so that step * height is the data's size.
        is_unpadded = len(message.data) == width * height * 3 // 2
        step = width if is_unpadded else message.step
        samples = pixel_rows(message, topic, height * 3 // 2, pixel_bytes=1, step=step)
        return samples, encoding

    if mosaic := BAYER.fullmatch(encoding):
        pixel_bytes = int(mosaic["bits"]) // 8
        samples = pixel_rows(message, topic, height, pixel_bytes, message.step)
        highest_bytes = samples[..., :1] if message.is_bigendian else samples[..., -1:]
        return highest_bytes, mosaic["layout"]

    known = ", ".join([*_PLAIN, *_PACKED_YUV, *_PLANAR_YUV, "bayer_*"])
    raise SetupError(f"{topic} has the encoding {encoding!r}: send one of {known}")


def _subsampled_image(
    samples: RawImage | CompressedImage, layout: str, size: tuple[int, int], topic: str
) -> SubsampledImage:
    """Wrap the samples, unless the image is too small or an odd side splits shared colour."""
    width, height = size
    if layout in _PLANAR_YUV:
        splits_colour = width % 2 == 1 or height % 2 == 1
    elif layout in _PACKED_YUV:
        splits_colour = width % 2 == 1
    else:
        splits_colour = False
    if splits_colour or min(size) < _SHORTEST_SUBSAMPLED_SIDE:
        raise SetupError(
            f"{topic} carries {width}x{height} {layout}: "
            f"send even sides of {_SHORTEST_SUBSAMPLED_SIDE} pixels or more"
        )
    return SubsampledImage(samples, layout, size)
