"""The messages of a camera rig."""

from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from bev_perception.arrays import Array, Transform
from bev_perception.messages.kinds import IMAGE, New
from bev_perception.messages.typestore import blank
from bev_perception.sensors.cameras.lens import Lens
from bev_perception.sensors.stamps import stamped

Entry = tuple[int, str, Any]
"""A recording time, a topic and a message."""


def transform(stamp_ns: int, parent: str, child: str, parent_from_child: Transform) -> Any:
    message = stamped(blank("geometry_msgs/msg/TransformStamped"), stamp_ns, parent)
    message.child_frame_id = child
    t, q = message.transform.translation, message.transform.rotation
    t.x, t.y, t.z = parent_from_child[:3, 3]
    q.x, q.y, q.z, q.w = Rotation.from_matrix(parent_from_child[:3, :3]).as_quat()
    return message


def tf(*transforms: Any) -> Any:
    message = blank("tf2_msgs/msg/TFMessage")
    message.transforms.extend(transforms)
    return message


def camera_info(
    stamp_ns: int,
    frame_id: str,
    size: tuple[int, int],
    intrinsics: Array,
    distortion: Sequence[float] = (0, 0, 0, 0, 0),
) -> Any:
    info = stamped(blank("sensor_msgs/msg/CameraInfo"), stamp_ns, frame_id)
    info.width, info.height = size
    info.distortion_model, info.d = "plumb_bob", np.array(distortion, float)
    info.k, info.r = intrinsics.flatten(), np.eye(3).ravel()
    info.p = np.column_stack([intrinsics, np.zeros(3)]).ravel()
    return info


def describe_lens(info: Any, lens: Lens) -> None:
    """Write a lens into a CameraInfo, in the shortest model that holds it."""
    used = len(np.trim_zeros(np.array(lens.coefficients), "b"))
    if lens.equidistant:
        info.distortion_model, count = "equidistant", 4
    elif used <= 5:
        info.distortion_model, count = "plumb_bob", 5
    else:
        info.distortion_model, count = "rational_polynomial", max(used, 8)
    info.d = np.array(lens.coefficients[:count], float)


def compressed_image(stamp_ns: int, frame_id: str, jpeg: bytes) -> Any:
    image = stamped(blank("sensor_msgs/msg/CompressedImage"), stamp_ns, frame_id)
    image.format, image.data = "bgr8; jpeg compressed bgr8", np.frombuffer(jpeg, np.uint8)
    return image


def raw_image(stamp_ns: int, frame_id: str, pixels: Array, encoding: str, new: New = blank) -> Any:
    """`pixels` are bytes."""
    image = stamped(new(IMAGE), stamp_ns, frame_id)
    (image.height, image.width), image.step = pixels.shape[:2], pixels[0].size
    # rclpy checks each element of anything but an array.array, and rosbags wants NumPy.
    in_bag = isinstance(image.data, np.ndarray)
    image.encoding, image.data = (
        encoding,
        pixels.ravel() if in_bag else array("B", pixels.tobytes()),
    )
    return image
