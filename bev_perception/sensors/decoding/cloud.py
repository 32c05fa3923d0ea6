"""Zero-copy views of an organised, coloured sensor_msgs/PointCloud2, from rclpy or from a bag."""

from collections.abc import Container, Iterable
from typing import Any

import numpy as np

from bev_perception.arrays import Array
from bev_perception.errors import InputError, SetupError
from bev_perception.sensors.cameras.camera import MAX_IMAGE_SIDE
from bev_perception.sensors.decoding.encodings import message_dtype
from bev_perception.sensors.image import RawImage

# The datatypes of sensor_msgs/PointField that are read here.
_UINT8 = 2
_INT32 = 5
_UINT32 = 6
_FLOAT32 = 7
_FLOAT64 = 8

_COORDINATE_TYPE_CODES = {_FLOAT32: "f4", _FLOAT64: "f8"}
"""NumPy's type code for each datatype that a coordinate may have."""
_PACKED_COLOUR_TYPES = (_INT32, _UINT32, _FLOAT32)
"""The datatypes of four bytes, in which drivers pack a colour as 0xAARRGGBB."""
_CHANNEL_NAMES = (("r", "g", "b"), ("red", "green", "blue"))
"""The names that the fields of a colour may have if it is not packed."""


def cloud_from_message(message: Any, topic: str) -> tuple[list[Array], RawImage]:
    """Return a cloud's x, y and z, each as [row, column], and its colour.

    An empty cloud gives one unknown point.
    """
    width = message.width
    height = message.height
    if width == 0 or height == 0:
        zero = np.zeros((1, 1), np.float32)
        black = RawImage(np.zeros((1, 1, 3), np.uint8))
        return [zero, zero, zero], black
    if min(width, height) == 1:
        raise SetupError(
            f"{topic} carries unorganised clouds, and the network needs an image: make the driver "
            "keep their rows (RealSense: pointcloud.ordered_pc), or use colour with aligned depth"
        )
    if max(width, height) > MAX_IMAGE_SIDE:
        raise SetupError(f"{topic} is {width}x{height}: a side may have {MAX_IMAGE_SIDE} points")

    fields = {field.name.lower(): field for field in message.fields}
    xyz = _view_coordinates(message, topic, fields)
    colour = _read_colour(message, topic, fields)
    return xyz, colour


def _view_coordinates(message: Any, topic: str, fields: dict[str, Any]) -> list[Array]:
    if not _has_fields(fields, ("x", "y", "z"), _COORDINATE_TYPE_CODES):
        raise SetupError(f"{topic} lacks x, y and z as floats. Its fields: {', '.join(fields)}")
    xyz = []
    for axis in ("x", "y", "z"):
        field = fields[axis]
        type_code = _COORDINATE_TYPE_CODES[field.datatype]
        xyz.append(_view_field(message, topic, field.offset, type_code))
    return xyz


def _read_colour(message: Any, topic: str, fields: dict[str, Any]) -> RawImage:
    """View a packed colour, or else copy three fields of bytes into one image."""
    packed = fields.get("rgb") or fields.get("rgba")
    if packed and packed.datatype in _PACKED_COLOUR_TYPES:
        words = _view_field(message, topic, packed.offset, "u4")
        pixels = words[..., None].view(np.uint8)
        rgb_channels = (1, 2, 3) if message.is_bigendian else (2, 1, 0)
        return RawImage(pixels, rgb_channels)

    for names in _CHANNEL_NAMES:
        if _has_fields(fields, names, [_UINT8]):
            channels = [_view_field(message, topic, fields[name].offset, "u1") for name in names]
            return RawImage(np.dstack(channels))
    raise SetupError(
        f"{topic} carries clouds without colour: send a packed rgb field, or r, g and b as bytes, "
        f"or use colour with aligned depth. Its fields: {', '.join(fields)}"
    )


def _has_fields(fields: dict[str, Any], names: Iterable[str], datatypes: Container[int]) -> bool:
    """Tell whether all of the named fields exist, each with one of these datatypes."""
    return all(name in fields and fields[name].datatype in datatypes for name in names)


def _view_field(message: Any, topic: str, offset: int, type_code: str) -> Array:
    """View the value at one offset within every point, as [row, column]."""
    dtype = message_dtype(message, type_code)
    data = np.frombuffer(message.data, np.uint8)
    row_bytes = message.width * message.point_step
    # Some drivers leave row_step at that of an unorganised cloud, or at zero.
    is_unpadded = data.size == message.height * row_bytes
    row_step = row_bytes if is_unpadded else message.row_step
    if (
        offset + dtype.itemsize > message.point_step
        or row_step < row_bytes
        or data.size < message.height * row_step
    ):
        raise InputError(f"{topic} sent too few bytes, or too small a step, for its points")
    shape = (message.height, message.width)
    return np.ndarray(shape, dtype, data, offset, strides=(row_step, message.point_step))
