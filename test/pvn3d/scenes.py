"""Known poses, and the messages in which a camera would send their scene."""

import struct

import cv2
import numpy as np

from bev_perception.messages.sensors import camera_info, compressed_image
from bev_perception.messages.typestore import blank
from bev_perception.pvn3d.bench.table_scene import ToldEstimator, cloud_of, standing
from bev_perception.sensors.stamps import stamped
from bev_perception.sensors.transforms import moved
from test.small_models import OBJECTS


def corner_error(pose, truth):
    corners = np.array(truth.object.corners_m)
    offsets = moved(pose.frame_from_object, corners) - moved(truth.frame_from_object, corners)
    return np.linalg.norm(offsets, axis=1).max()


def assert_found(poses, truth):
    """Each object once, within 4 mm at every corner, and nothing else."""
    assert sorted(pose.object.name for pose in poses) == sorted(each.object.name for each in truth)
    for each in truth:
        assert (
            min(corner_error(p, each) for p in poses if p.object.name == each.object.name) < 0.004
        )
    assert all(0.6 < pose.score <= 1 for pose in poses)


class Oracle(ToldEstimator):
    """Its network gives noisy true votes for `truth`, in every frame."""

    truth = standing(OBJECTS)

    def launch(self, inputs, *limits):
        self.tell(inputs, [p for p in self.truth if p.object in self.config.objects.values()])
        return super().launch(inputs, *limits)


PCL = {"x": ("f4", 0), "y": ("f4", 4), "z": ("f4", 8), "rgb": ("f4", 16)}


def cloud_message(xyz, rgb, stamp_ns=0, fields=PCL, step=32, padding=0, order="<"):
    """`fields` has each one's type and offset."""
    message = stamped(blank("sensor_msgs/msg/PointCloud2"), stamp_ns, "camera")
    message.height, message.width = shape = xyz.shape[:2]
    message.point_step, message.row_step = step, step * shape[1] + padding
    message.is_bigendian = order == ">"
    message.data = np.full(shape[0] * message.row_step, 0xEE, np.uint8)
    columns = dict(zip("xyzrgb", np.dstack([xyz, rgb]).transpose(2, 0, 1), strict=True))
    columns["rgb"] = columns["rgba"] = rgb @ [1 << 16, 1 << 8, 1] + (0xFF << 24)
    for name, (kind, offset) in fields.items():
        field = blank("sensor_msgs/msg/PointField")
        field.name, field.offset, field.count = name, offset, 1
        field.datatype = {"u1": 2, "u4": 6, "f4": 7, "f8": 8}[kind]
        message.fields.append(field)
        if xyz.size:
            kind = order + ("u4" if name.startswith("rgb") else kind)
            view = np.ndarray(shape, kind, message.data, offset, (message.row_step, step))
            view[:] = columns.get(name, 7)
    return message


def image_message(values, encoding, stamp_ns=0, frame_id="camera", padding=0):
    message = stamped(blank("sensor_msgs/msg/Image"), stamp_ns, frame_id)
    rows = np.pad(values.reshape(len(values), -1).view(np.uint8), ((0, 0), (0, padding)))
    (message.height, message.width), message.step = values.shape[:2], rows.shape[1]
    message.encoding, message.is_bigendian = encoding, int(values.dtype.byteorder == ">")
    message.data = rows.ravel()
    return message


def compressed_depth(payload, format, stamp_ns=0, parameters=(0, 0)):
    message = compressed_image(stamp_ns, "camera", struct.pack("<iff", 0, *parameters) + payload)
    message.format = format
    return message


def png(values):
    return cv2.imencode(".png", values)[1].tobytes()


def camera_messages(frame, stamp_ns, kind):
    """Topics and messages: a cloud, or colour with raw or compressed depth."""
    rgb, depth = frame.colour.pixels, frame.depth.values
    if kind == "cloud":
        return [("/camera/points", cloud_message(cloud_of(frame), rgb, stamp_ns))]
    info = camera_info(stamp_ns, "camera", frame.colour.size, frame.intrinsics)
    colour = [("/rgb/camera_info", info), ("/rgb/image", image_message(rgb, "rgb8", stamp_ns))]
    if kind == "raw":
        return [*colour, ("/depth/image", image_message(depth, "16UC1", stamp_ns + 5_000_000))]
    packed = compressed_depth(png(depth), "16UC1; compressedDepth png", stamp_ns)
    return [*colour, ("/depth/image/compressedDepth", packed)]
