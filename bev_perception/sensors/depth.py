"""Depth images as cameras send them. `decoded` is the way from each kind to plain values."""

import struct
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from bev_perception.arrays import Array
from bev_perception.errors import InputError, SetupError
from bev_perception.sensors.cameras.camera import MAX_IMAGE_SIDE
from bev_perception.sensors.decoding.encodings import pixel_rows, within_limits
from bev_perception.sensors.decoding.rvl import rvl_decoded

MILLIMETRES = 1000.0
FARTHEST_METRES = 50
"""If every depth is beyond this, they are in other units."""
_HEADER = struct.Struct("<iff")
_TYPES = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4"}


class RawDepth(NamedTuple):
    values: Array
    """[row, column], along the optical axis. What is not positive and finite is unknown."""
    units_per_metre: float = 1.0

    @property
    def size(self) -> tuple[int, int]:
        return self.values.shape[1], self.values.shape[0]

    def decoded(self) -> "RawDepth":
        return self


@dataclass(frozen=True)
class CompressedDepth:
    data: bytes
    """A 16-bit PNG file, or RVL after its width and height."""
    source: str = "depth"
    units_per_metre: float = MILLIMETRES
    inverse: tuple[float, float] | None = None
    """If given, a value v stands for a / (v - b) metres."""

    @property
    def size(self) -> tuple[int, int]:
        try:
            png = self.data.startswith(b"\x89PNG")
            size = struct.unpack_from(">II" if png else "<II", self.data, 16 if png else 0)
        except struct.error:
            size = 0, 0
        if not 0 < min(size) <= max(size) <= MAX_IMAGE_SIDE:
            raise InputError(
                f"{self.source} sent no PNG or RVL of 1 to {MAX_IMAGE_SIDE} pixels a side"
            )
        return size[0], size[1]

    def decoded(self) -> RawDepth:
        width, height = self.size
        if self.data.startswith(b"\x89PNG"):
            values = cv2.imdecode(np.frombuffer(self.data, np.uint8), cv2.IMREAD_UNCHANGED)
        else:
            values = rvl_decoded(self.data[8:], (height, width))
        if values is None:
            raise InputError(f"{self.source} sent a depth image that is not whole")
        if values.dtype != np.uint16 or values.ndim != 2:
            raise SetupError(f"{self.source} carries no depth: send one channel of 16 bits")
        if not self.inverse:
            return RawDepth(values, self.units_per_metre)
        a, b = np.array(self.inverse, np.float32)
        return RawDepth(np.divide(a, values - b, np.zeros(values.shape, "f4"), where=values > 0))


Depth = RawDepth | CompressedDepth


def depth_from_message(message: Any, topic: str) -> Depth:
    """View a sensor_msgs/Image, or the CompressedImage of compressed_depth_image_transport."""
    compressed = hasattr(message, "format")
    encoding = message.format.partition(";")[0].strip() if compressed else message.encoding
    if encoding not in _TYPES:
        raise SetupError(f"{topic} has the encoding {encoding!r}: send {', '.join(_TYPES)}")
    if compressed:
        data = bytes(message.data)
        if "compressedDepth" not in message.format:
            return CompressedDepth(data, topic)
        _, a, b = _HEADER.unpack_from(data.ljust(_HEADER.size))
        inverse = (a, b) if encoding == "32FC1" else None
        return CompressedDepth(data[_HEADER.size :], topic, inverse=inverse)

    kind = np.dtype("<>"[bool(message.is_bigendian)] + _TYPES[encoding])
    within_limits((message.width, message.height), topic)
    values = pixel_rows(message, topic, message.height, kind.itemsize, message.step).view(kind)
    if encoding != "32FC1":
        return RawDepth(values[..., 0], MILLIMETRES)
    require_metres(values[::16, ::16], topic)
    return RawDepth(values[..., 0])


def require_metres(depths: Array, topic: str) -> None:
    known = depths[(depths > 0) & (depths < np.inf)]
    if known.size and known.min() > FARTHEST_METRES:
        raise SetupError(f"{topic} has nothing nearer than {known.min():.0f}: send metres")
