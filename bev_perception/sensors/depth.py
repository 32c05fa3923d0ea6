"""Depth images in the forms that cameras send.

Wrap an array in `RawDepth`, or give a ROS message to `depth_from_message`. Every form of `Depth`
has a `size`, and a method `decoded` that returns plain values as a `RawDepth`.
"""

import struct
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from bev_perception.arrays import Array
from bev_perception.errors import InputError, SetupError
from bev_perception.sensors.cameras.camera import MAX_IMAGE_SIDE
from bev_perception.sensors.decoding.encodings import (
    is_compressed_image,
    message_dtype,
    pixel_rows,
    within_limits,
)
from bev_perception.sensors.decoding.rvl import decode_rvl
from bev_perception.sensors.registration import Registration

MILLIMETRES = 1000.0
"""The `units_per_metre` of depths in millimetres."""
FARTHEST_METRES = 50
"""The limit for the nearest depth of an image. If every depth is beyond it, they are not metres."""
NEAREST_METRES = 0.04
"""No camera measures a scene that is nearer than this, so such depths are in another unit."""

_TYPE_CODES = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4"}
"""NumPy's type code for each ROS encoding of depth."""
_FLOAT_ENCODING = "32FC1"
"""The encoding whose values are metres. Those of the others are millimetres."""
_UNIT_CHECK_STEP = 16
"""The pixels between those that are sampled to check that an image is in its unit."""
_TOO_NEAR_SHARE = 0.9
"""The share of the depths that may be too near, as on a part of the robot before the lens."""
_SATURATED = 0xFFFF
"""The 16-bit value by which some cameras say that a depth is out of their range."""

_PNG_SIGNATURE = b"\x89PNG"
_PNG_SIZE = struct.Struct(">II")
_PNG_SIZE_OFFSET = 16
_RVL_SIZE = struct.Struct("<II")
_TRANSPORT_HEADER = struct.Struct("<iff")
"""What compressed_depth_image_transport puts before the file: a format, and `inverse`."""


class RawDepth(NamedTuple):
    """A depth image as an array of plain values."""

    values: Array
    """The depths [row, column] along the optical axis. One not positive and finite is unknown."""
    units_per_metre: float = 1.0
    """The value that stands for one metre: 1 for metres, and 1000 for millimetres."""

    @property
    def size(self) -> tuple[int, int]:
        """The width and the height in pixels."""
        return self.values.shape[1], self.values.shape[0]

    def decoded(self) -> "RawDepth":
        """Return the image itself, since its values are plain already."""
        return self


@dataclass(frozen=True)
class CompressedDepth:
    """A depth image of 16-bit values, compressed as PNG or RVL."""

    data: bytes
    """A 16-bit PNG file, or RVL data after its width and height."""
    source: str = "depth"
    """The name by which error messages call the sender, such as its topic."""
    units_per_metre: float = MILLIMETRES
    """The value that stands for one metre, unless `inverse` is given."""
    inverse: tuple[float, float] | None = None
    """The numbers (a, b) of inverse depth, in which a value v stands for a / (v - b) metres."""

    @property
    def size(self) -> tuple[int, int]:
        """The width and the height that the data declares. A bad header raises `InputError`."""
        try:
            if self._is_png:
                width, height = _PNG_SIZE.unpack_from(self.data, _PNG_SIZE_OFFSET)
            else:
                width, height = _RVL_SIZE.unpack_from(self.data)
        except struct.error:
            width = height = 0
        if min(width, height) < 1 or max(width, height) > MAX_IMAGE_SIDE:
            raise InputError(
                f"{self.source} sent no PNG or RVL of 1 to {MAX_IMAGE_SIDE} pixels a side"
            )
        return width, height

    def decoded(self) -> RawDepth:
        """Decompress the image on the CPU. Inverse depth becomes metres.

        Damaged data raises `InputError`, and so does anything but one channel of 16 bits, or
        depths that cannot be in their unit.
        """
        values = self._decompress()
        if not self.inverse:
            return _in_its_unit(RawDepth(values, self.units_per_metre), self.source)
        a, b = np.array(self.inverse, np.float32)
        metres = np.zeros(values.shape, np.float32)
        np.divide(a, values - b, out=metres, where=values > 0)
        return _in_its_unit(RawDepth(metres), self.source)

    @property
    def _is_png(self) -> bool:
        return self.data.startswith(_PNG_SIGNATURE)

    def _decompress(self) -> Array:
        width, height = self.size  # This also refuses a PNG that is too large to decode.
        if self._is_png:
            values = cv2.imdecode(np.frombuffer(self.data, np.uint8), cv2.IMREAD_UNCHANGED)
        else:
            values = decode_rvl(self.data[_RVL_SIZE.size :], (height, width))
        if values is None:
            raise InputError(f"{self.source} sent a depth image that is not whole")
        if values.dtype != np.uint16 or values.ndim != 2:
            raise SetupError(f"{self.source} carries no depth: send one channel of 16 bits")
        return values


StoredDepth = RawDepth | CompressedDepth
"""A depth image as a message stores it."""


@dataclass(frozen=True)
class UnalignedDepth:
    """The image of a depth camera that has another view than the colour camera."""

    stored: StoredDepth
    registration: Registration

    @property
    def size(self) -> tuple[int, int]:
        """The width and the height in pixels, once it is registered."""
        return self.registration.size

    def decoded(self) -> RawDepth:
        """Decode the image, and register it to the colour camera's view."""
        values, units_per_metre = self.stored.decoded()
        metres = np.divide(values, units_per_metre, dtype=np.float32)
        return RawDepth(self.registration.registered(metres))


Depth = StoredDepth | UnalignedDepth
"""A depth image in any form."""


def depth_from_message(message: Any, topic: str) -> StoredDepth:
    """Read a sensor_msgs/Image, or the CompressedImage of compressed_depth_image_transport.

    Raw values are not copied, and compressed ones are not yet decoded. A message that cannot be
    used raises an `InputError` that names the topic.
    """
    if is_compressed_image(message):
        return _compressed_depth(message, topic)
    return _raw_depth(message, topic)


def require_metres(depths: Array, topic: str) -> None:
    """Refuse depths that no camera can have measured, if they are metres along its view."""
    finite = depths[np.isfinite(depths)]
    known = finite[finite > 0]
    if not known.size:
        # A single negative value may be a driver's mark for unknown depth.
        if np.unique(finite[finite < 0]).size > 1:
            raise SetupError(f"{topic} has only negative depths: send them with the z axis forward")
        return

    if known.min() > FARTHEST_METRES:
        finding = f"nothing nearer than {FARTHEST_METRES} m"
    elif np.count_nonzero(known < NEAREST_METRES) > _TOO_NEAR_SHARE * known.size:
        finding = f"next to nothing beyond {NEAREST_METRES} m"
    else:
        return
    raise SetupError(
        f"{topic} has {finding}, so its unit is wrong: "
        "send metres as floats, or millimetres as 16-bit integers"
    )


def _in_its_unit(depth: RawDepth, topic: str) -> RawDepth:
    """Return the image, unless a sample of its depths shows that their unit is another."""
    samples = depth.values[::_UNIT_CHECK_STEP, ::_UNIT_CHECK_STEP]
    if samples.dtype.kind == "u":
        samples = samples[samples != _SATURATED]
    require_metres(samples / depth.units_per_metre, topic)
    return depth


def _raw_depth(message: Any, topic: str) -> RawDepth:
    _require_depth_encoding(message.encoding, topic)
    dtype = message_dtype(message, _TYPE_CODES[message.encoding])
    within_limits((message.width, message.height), topic)
    pixel_bytes = pixel_rows(message, topic, message.height, dtype.itemsize, message.step)
    values = pixel_bytes.view(dtype)[..., 0]
    units_per_metre = 1.0 if message.encoding == _FLOAT_ENCODING else MILLIMETRES
    return _in_its_unit(RawDepth(values, units_per_metre), topic)


def _compressed_depth(message: Any, topic: str) -> CompressedDepth:
    # The format reads like "16UC1; compressedDepth png".
    encoding = message.format.partition(";")[0].strip()
    _require_depth_encoding(encoding, topic)
    data = bytes(message.data)
    if "compressedDepth" not in message.format:
        return CompressedDepth(data, topic)
    # Data that is too short for a header is refused later, when its size is read.
    _, a, b = _TRANSPORT_HEADER.unpack_from(data.ljust(_TRANSPORT_HEADER.size))
    inverse = (a, b) if encoding == _FLOAT_ENCODING else None
    return CompressedDepth(data[_TRANSPORT_HEADER.size :], topic, inverse=inverse)


def _require_depth_encoding(encoding: str, topic: str) -> None:
    if encoding not in _TYPE_CODES:
        raise SetupError(f"{topic} has the encoding {encoding!r}: send {', '.join(_TYPE_CODES)}")
