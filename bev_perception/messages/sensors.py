"""Makes the messages of a camera rig: TF, CameraInfo and images."""

from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from bev_perception.arrays import Array, Transform
from bev_perception.messages.kinds import IMAGE, TF, New
from bev_perception.messages.typestore import blank
from bev_perception.sensors.cameras.lens import Lens
from bev_perception.sensors.stamps import stamped

Entry = tuple[int, str, Any]
"""A recording time, a topic and a message."""

# The distortion models of CameraInfo have this many coefficients. The rational one may have more.
_EQUIDISTANT_COEFFICIENTS = 4
_PLUMB_BOB_COEFFICIENTS = 5
_RATIONAL_COEFFICIENTS = 8


def transform(stamp_ns: int, parent: str, child: str, parent_from_child: Transform) -> Any:
    """Return the TransformStamped that places a child frame in its parent."""
    message = stamped(blank("geometry_msgs/msg/TransformStamped"), stamp_ns, parent)
    message.child_frame_id = child
    translation = message.transform.translation
    translation.x, translation.y, translation.z = parent_from_child[:3, 3]
    quaternion = Rotation.from_matrix(parent_from_child[:3, :3]).as_quat()
    rotation = message.transform.rotation
    rotation.x, rotation.y, rotation.z, rotation.w = quaternion
    return message


def tf(*transforms: Any) -> Any:
    """Return the TFMessage that holds these TransformStamped messages."""
    message = blank(TF)
    message.transforms.extend(transforms)
    return message


def camera_info(
    stamp_ns: int,
    frame_id: str,
    size: tuple[int, int],
    intrinsics: Array,
    distortion: Sequence[float] = (0, 0, 0, 0, 0),
) -> Any:
    """Return the CameraInfo of a single camera, with plumb-bob distortion."""
    info = stamped(blank("sensor_msgs/msg/CameraInfo"), stamp_ns, frame_id)
    info.width, info.height = size
    info.distortion_model = "plumb_bob"
    info.d = np.array(distortion, float)
    info.k = intrinsics.flatten()
    info.r = np.eye(3).ravel()
    info.p = np.column_stack([intrinsics, np.zeros(3)]).ravel()
    return info


def write_lens(info: Any, lens: Lens) -> None:
    """Write a lens into a CameraInfo, in the shortest model that holds it."""
    used = len(np.trim_zeros(np.array(lens.coefficients), trim="b"))
    if lens.equidistant:
        info.distortion_model = "equidistant"
        count = _EQUIDISTANT_COEFFICIENTS
    elif used <= _PLUMB_BOB_COEFFICIENTS:
        info.distortion_model = "plumb_bob"
        count = _PLUMB_BOB_COEFFICIENTS
    else:
        info.distortion_model = "rational_polynomial"
        count = max(used, _RATIONAL_COEFFICIENTS)
    info.d = np.array(lens.coefficients[:count], float)


def compressed_image(stamp_ns: int, frame_id: str, jpeg: bytes) -> Any:
    """Return the CompressedImage that holds a colour JPEG."""
    image = stamped(blank("sensor_msgs/msg/CompressedImage"), stamp_ns, frame_id)
    image.format = "bgr8; jpeg compressed bgr8"
    image.data = np.frombuffer(jpeg, np.uint8)
    return image


def raw_image(stamp_ns: int, frame_id: str, pixels: Array, encoding: str, new: New = blank) -> Any:
    """Return the Image that holds these pixels, which must be an array of bytes."""
    image = stamped(new(IMAGE), stamp_ns, frame_id)
    image.height, image.width = pixels.shape[:2]
    image.step = pixels[0].size
    image.encoding = encoding
    # rclpy checks each element of anything but an array.array, and rosbags wants NumPy.
    is_for_bag = isinstance(image.data, np.ndarray)
    image.data = pixels.ravel() if is_for_bag else array("B", pixels.tobytes())
    return image
