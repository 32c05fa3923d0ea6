"""Zero-copy views of an organised, coloured sensor_msgs/PointCloud2, from rclpy or from a bag."""

from typing import Any

import numpy as np

from bev_perception.arrays import Array
from bev_perception.errors import InputError, SetupError
from bev_perception.sensors.cameras.camera import MAX_IMAGE_SIDE
from bev_perception.sensors.image import RawImage

_TYPES = dict(enumerate(["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"], start=1))


def cloud_from_message(message: Any, topic: str) -> tuple[list[Array], RawImage]:
    """x, y and z as [row, column], and the colour. An empty cloud is one unknown point."""
    width, height = message.width, message.height
    if not width * height:
        return [np.zeros((1, 1), np.float32)] * 3, RawImage(np.zeros((1, 1, 3), np.uint8))
    if min(width, height) == 1:
        raise SetupError(
            f"{topic} carries unorganised clouds, and the network needs an image: make the driver "
            "keep their rows (RealSense: pointcloud.ordered_pc), or use colour with aligned depth"
        )
    if max(width, height) > MAX_IMAGE_SIDE:
        raise SetupError(f"{topic} is {width}x{height}: a side may have {MAX_IMAGE_SIDE} points")
    fields = {field.name.lower(): field for field in message.fields}
    if not all(axis in fields and fields[axis].datatype in (7, 8) for axis in "xyz"):
        raise SetupError(f"{topic} lacks x, y and z as floats. Its fields: {', '.join(fields)}")
    xyz = [
        _view(message, topic, fields[axis].offset, _TYPES[fields[axis].datatype]) for axis in "xyz"
    ]

    if (packed := fields.get("rgb") or fields.get("rgba")) and packed.datatype in (5, 6, 7):
        octets = _view(message, topic, packed.offset, "u4")[..., None].view(np.uint8)
        return xyz, RawImage(octets, (1, 2, 3) if message.is_bigendian else (2, 1, 0))
    for names in ("rgb", ("red", "green", "blue")):
        if all(name in fields and fields[name].datatype == 2 for name in names):
            return xyz, RawImage(
                np.dstack([_view(message, topic, fields[n].offset, "u1") for n in names])
            )
    raise SetupError(
        f"{topic} carries clouds without colour: send a packed rgb field, or r, g and b as bytes, "
        f"or use colour with aligned depth. Its fields: {', '.join(fields)}"
    )


def _view(message: Any, topic: str, offset: int, kind: str) -> Array:
    dtype, step = np.dtype("<>"[bool(message.is_bigendian)] + kind), message.point_step
    data, shape = np.frombuffer(message.data, np.uint8), (message.height, message.width)
    # Some drivers leave row_step at that of an unorganised cloud, or at zero.
    row_step = shape[1] * step if data.size == shape[0] * shape[1] * step else message.row_step
    if (
        offset + dtype.itemsize > step
        or row_step < shape[1] * step
        or data.size < shape[0] * row_step
    ):
        raise InputError(f"{topic} sent too few bytes, or too small a step, for its points")
    return np.ndarray(shape, dtype, data, offset, (row_step, step))
