"""ROS messages of a made drive, and bags of them."""

from functools import cache

import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation

from bev_perception.benchmark import stand_ins
from bev_perception.sensors.frame import Frame, View
from bev_perception.sensors.image import CompressedImage
from test.small_models import SIZE

TYPES = get_typestore(Stores.ROS2_JAZZY)
START, MS = 1_700_000_000 * 10**9, 10**6
UTM_FROM_START = stand_ins.pose(1.0, [500_000, 5_400_000, 300])


def make(kind, **fields):
    return TYPES.types[kind.replace("/", "/msg/")](**fields)


def header(stamp, frame):
    time = make("builtin_interfaces/Time", sec=stamp // 10**9, nanosec=stamp % 10**9)
    return make("std_msgs/Header", stamp=time, frame_id=frame)


def transform(stamp, parent, child, parent_from_child):
    quaternion = Rotation.from_matrix(parent_from_child[:3, :3]).as_quat()
    value = make(
        "geometry_msgs/Transform",
        translation=TYPES.types["geometry_msgs/msg/Vector3"](*parent_from_child[:3, 3]),
        rotation=TYPES.types["geometry_msgs/msg/Quaternion"](*quaternion),
    )
    return make(
        "geometry_msgs/TransformStamped",
        header=header(stamp, parent),
        child_frame_id=child,
        transform=value,
    )


def tf(*transforms):
    return make("tf2_msgs/TFMessage", transforms=list(transforms))


def roi(x=0, y=0, width=0, height=0):
    fields = {"x_offset": x, "y_offset": y, "width": width, "height": height}
    return make("sensor_msgs/RegionOfInterest", do_rectify=False, **fields)


def camera_info(stamp=START, frame="optical", size=SIZE, **changes):
    k = stand_ins.intrinsics(size)
    fields = {
        "header": header(stamp, frame),
        "width": size[0],
        "height": size[1],
        "distortion_model": "plumb_bob",
        "d": np.zeros(5),
        "k": k.ravel(),
        "r": np.eye(3).ravel(),
        "p": np.c_[k, np.zeros(3)].ravel(),
        "binning_x": 0,
        "binning_y": 0,
        "roi": roi(),
    }
    return make("sensor_msgs/CameraInfo", **fields | changes)


def raw_image(pixels, encoding, stamp=START, frame="optical", padding=0):
    height, width = pixels.shape[:2]
    rows = np.pad(pixels.reshape(height, -1), ((0, 0), (0, padding)), constant_values=77)
    fields = {"height": height, "width": width, "step": rows.shape[1], "is_bigendian": 0}
    stamped = header(stamp, frame)
    return make("sensor_msgs/Image", header=stamped, encoding=encoding, data=rows.ravel(), **fields)


def compressed_image(data, stamp=START, frame="optical", format="jpeg"):
    content, stamped = np.frombuffer(data, np.uint8), header(stamp, frame)
    return make("sensor_msgs/CompressedImage", header=stamped, format=format, data=content)


def odom_from_base(stamp):
    return UTM_FROM_START @ stand_ins.odom_from_base((stamp - START) / 1e9)


@cache
def _jpeg(size, seed):
    return stand_ins.jpeg(stand_ins.texture(size, seed))


class Drive:
    """Cameras expose 8 ms apart, the last one first, and each pose comes after its image."""

    def __init__(self, sets=4, period=500 * MS, cameras=3, size=SIZE, raw=False):
        self.sets, self.period, self.cameras, self.size, self.raw = sets, period, cameras, size, raw
        self.image_topics = [f"/cam{camera}/image_raw" for camera in range(cameras)]

    def _stamp(self, index, camera):
        return START + index * self.period + (self.cameras - 1 - camera) * 8 * MS

    def _image(self, index, camera):
        return CompressedImage(_jpeg(self.size, index % 5 * 100 + camera), self.size)

    def frames(self):
        """What the messages should come to."""
        for index in range(self.sets):
            stamp, views = START + index * self.period, []
            for camera in range(self.cameras):
                motion = np.linalg.solve(
                    odom_from_base(stamp), odom_from_base(self._stamp(index, camera))
                )
                mount = stand_ins.base_from_camera(camera, self.cameras)
                image = self._image(index, camera)
                views.append(View(image, stand_ins.intrinsics(self.size), motion @ mount))
            yield Frame(stamp, "base_link", views, odom_from_base(stamp))

    def messages(self):
        """Each recording time, topic and message."""
        mounts = [
            transform(0, "base_link", f"optical{c}", stand_ins.base_from_camera(c, self.cameras))
            for c in range(self.cameras)
        ]
        yield START, "/tf_static", tf(*mounts)
        for index in range(self.sets):
            for camera in reversed(range(self.cameras)):
                stamp, frame = self._stamp(index, camera), f"optical{camera}"
                image, topic = self._image(index, camera), self.image_topics[camera]
                yield stamp + MS, f"/cam{camera}/camera_info", camera_info(stamp, frame, self.size)
                if self.raw:
                    bgr = image.decoded().pixels[..., ::-1]
                    yield stamp + 2 * MS, topic, raw_image(bgr, "bgr8", stamp, frame)
                else:
                    message = compressed_image(image.data, stamp, frame)
                    yield stamp + 2 * MS, f"{topic}/compressed", message
                pose = transform(stamp, "odom", "base_link", odom_from_base(stamp))
                yield stamp + 5 * MS, "/tf", tf(pose)


def write_bag(path, messages, storage="MCAP"):
    connections = {}
    with Writer(path, version=9, storage_plugin=StoragePlugin[storage]) as writer:
        for time, topic, message in messages:
            kind = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=TYPES)
            writer.write(connections[topic], time, TYPES.serialize_cdr(message, kind))
    return path
