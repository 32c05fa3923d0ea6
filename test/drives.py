"""ROS messages of a drive whose images are noise."""

from dataclasses import replace
from functools import cache

import numpy as np

from bev_perception.benchmark import stand_ins
from bev_perception.messages import sensors
from bev_perception.messages.sensors import tf, transform
from bev_perception.messages.typestore import blank
from bev_perception.sensors.frame import Frame, View
from bev_perception.sensors.image import CompressedImage
from bev_perception.sensors.stamps import stamped
from bev_perception.sensors.transforms import level_pose
from test.small_models import SIZE

START, MS = 1_700_000_000 * 10**9, 10**6
UTM_FROM_START = level_pose(1.0, [500_000, 5_400_000, 300])


def roi(x, y, width, height):
    region = blank("sensor_msgs/msg/RegionOfInterest")
    return replace(region, x_offset=x, y_offset=y, width=width, height=height)


def camera_info(stamp=START, frame="optical", size=SIZE, **changes):
    return replace(sensors.camera_info(stamp, frame, size, stand_ins.intrinsics(size)), **changes)


def raw_image(pixels, encoding, stamp=START, frame="optical", padding=0):
    height, width = pixels.shape[:2]
    rows = np.pad(pixels.reshape(height, -1), ((0, 0), (0, padding)), constant_values=77)
    image = stamped(blank("sensor_msgs/msg/Image"), stamp, frame)
    return replace(
        image, height=height, width=width, step=rows.shape[1], encoding=encoding, data=rows.ravel()
    )


def compressed_image(data, stamp=START, frame="optical", format="jpeg"):
    return replace(sensors.compressed_image(stamp, frame, data), format=format)


def odom_from_base(stamp):
    return UTM_FROM_START @ stand_ins.odom_from_base((stamp - START) / 1e9)


@cache
def _jpeg(size, seed):
    return stand_ins.jpeg(stand_ins.texture(size, seed))


class Drive:
    """Cameras expose up to 8 ms apart, the last one first. Each pose comes after its image."""

    def __init__(self, sets=4, period=500 * MS, cameras=3, size=SIZE, raw=False):
        self.sets, self.period, self.cameras, self.size, self.raw = sets, period, cameras, size, raw
        self.image_topics = [f"/cam{camera}/image_raw" for camera in range(cameras)]

    def _stamp(self, index, camera):
        return (
            START
            + index * self.period
            + (self.cameras - 1 - camera) * min(8 * MS, self.period // 10)
        )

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
                image = image.decoded() if self.raw else image  # nvJPEG's pixels differ from these.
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
