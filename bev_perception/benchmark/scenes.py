"""A case's frames as the messages of a robot, for `replay` and the live nodes."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from bev_perception.benchmark.stand_ins import odom_from_base
from bev_perception.messages.kinds import DETECTION_ARRAY
from bev_perception.messages.sensors import (
    Entry,
    camera_info,
    compressed_image,
    raw_image,
    tf,
    transform,
)
from bev_perception.results.instances.messages import DETECTION_2D_ARRAY
from bev_perception.sensors.frame import Frame
from bev_perception.sensors.image import CompressedImage, Image
from bev_perception.sensors.rgbd import RgbdFrame
from bev_perception.sensors.stamps import SECOND

PERIOD = SECOND // 15
_START, _SWEEP = 1000 * SECOND, 43 * SECOND // 1000
"""The exposures of a nuScenes set are that far apart."""


class Scene(NamedTuple):
    """Its topics are relative, so that a namespace keeps them from a real robot's."""

    parameters: dict[str, Any]
    results: list[tuple[str, str]]
    """Each topic within the node, and its type. A set gives one message on each."""
    messages: Callable[[int], list[Entry]]
    """Of the set with that index. An image comes last."""


def box_scene(frames: Sequence[Frame], score_threshold: float) -> Scene:
    views = list(frames[0].present.values())
    mounts = [transform(0, "base_link", f"cam{c}", v.base_from_camera) for c, v in enumerate(views)]
    topics = [_topic(camera, view.image) for camera, view in enumerate(views)]

    def messages(index: int) -> list[Entry]:
        start = _START + index * PERIOD
        entries = [(start, "tf_static", tf(*mounts))] * (index == 0)
        for camera, view in enumerate(frames[index % len(frames)].present.values()):
            stamp, name = start + camera * _SWEEP // max(len(views) - 1, 5), f"cam{camera}"
            pose = transform(stamp, "odom", "base_link", odom_from_base(stamp / SECOND))
            info = camera_info(stamp, name, view.image.size, view.intrinsics)
            entries += [(stamp, "tf", tf(pose)), (stamp, f"{name}/camera_info", info)]
            entries.append((stamp, topics[camera], _message(stamp, name, view.image)))
        return entries

    parameters = {
        "image_topics": topics,
        "score_threshold": score_threshold,
        "allow_untrained_rig": True,
    }
    return Scene(parameters, [("detections", DETECTION_ARRAY)], messages)


def instance_scene(images: Sequence[Image], score_threshold: float) -> Scene:
    topics = [_topic(camera, image) for camera, image in enumerate(images)]

    def messages(index: int) -> list[Entry]:
        stamp, pairs = _START + index * PERIOD, zip(topics, images, strict=True)
        return [(stamp, topic, _message(stamp, "camera", image)) for topic, image in pairs]

    results = [(f"cam{camera}/detections", DETECTION_2D_ARRAY) for camera in range(len(images))]
    parameters = {"image_topics": topics, "score_threshold": score_threshold}
    return Scene(parameters, results, messages)


def pose_scene(frame: RgbdFrame) -> Scene:
    depth = frame.depth.decoded()[0].astype("<u2")[..., None].view(np.uint8)

    def messages(index: int) -> list[Entry]:
        stamp, size = _START + index * PERIOD, frame.colour.size
        return [
            (stamp, "cam0/camera_info", camera_info(stamp, "camera", size, frame.intrinsics)),
            (stamp, "cam0/image_raw", _message(stamp, "camera", frame.colour)),
            (stamp, "depth/image_raw", raw_image(stamp, "camera", depth, "16UC1")),
        ]

    parameters = {"image_topic": "cam0/image_raw", "depth_topic": "depth/image_raw"}
    return Scene(parameters, [("detections", DETECTION_ARRAY)], messages)


def _topic(camera: int, image: Image) -> str:
    return f"cam{camera}/image_raw" + "/compressed" * isinstance(image, CompressedImage)


def _message(stamp: int, frame_id: str, image: Image) -> Any:
    if isinstance(image, CompressedImage):
        return compressed_image(stamp, frame_id, bytes(image.data))
    raw = image.decoded()
    packed = raw.pixels.shape[2] == 3 and raw.rgb_channels == (0, 1, 2)
    rgb = raw.pixels if packed else raw.pixels.take(raw.rgb_channels, axis=2)
    return raw_image(stamp, frame_id, rgb, "rgb8")
