"""Turns a case's frames into the messages of a robot, for `replay` and the live nodes."""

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
"""The time from one set to the next."""
_FIRST_STAMP = 1000 * SECOND
_SWEEP = 43 * SECOND // 1000
"""The time from the first exposure of a nuScenes set to its last."""
_SWEEP_GAPS = 5
"""The gaps between nuScenes' six exposures. A smaller rig has gaps of the same length."""


class Scene(NamedTuple):
    """An endless sequence of sets, with the parameters that a node needs to take them.

    Its topics are relative, so that a namespace keeps them from a real robot's.
    """

    parameters: dict[str, Any]
    results: list[tuple[str, str]]
    """The name within the node and the type of each topic on which a set gives one message."""
    messages: Callable[[int], list[Entry]]
    """The function that returns the messages of the set with an index. An image comes last."""


def box_scene(frames: Sequence[Frame], score_threshold: float) -> Scene:
    """Return the scene of a moving rig whose staggered cameras repeat the frames' images."""
    first_views = list(frames[0].present.values())
    topics = [_image_topic(camera, view.image) for camera, view in enumerate(first_views)]
    mounts = [
        transform(0, "base_link", f"cam{camera}", view.base_from_camera)
        for camera, view in enumerate(first_views)
    ]
    gaps = max(len(first_views) - 1, _SWEEP_GAPS)

    def messages(index: int) -> list[Entry]:
        start = _FIRST_STAMP + index * PERIOD
        entries = []
        if index == 0:
            entries.append((start, "tf_static", tf(*mounts)))
        frame = frames[index % len(frames)]
        for camera, view in enumerate(frame.present.values()):
            name = f"cam{camera}"
            stamp = start + camera * _SWEEP // gaps
            pose = transform(stamp, "odom", "base_link", odom_from_base(stamp / SECOND))
            info = camera_info(stamp, name, view.image.size, view.intrinsics)
            entries.append((stamp, "tf", tf(pose)))
            entries.append((stamp, f"{name}/camera_info", info))
            entries.append((stamp, topics[camera], _image_message(stamp, name, view.image)))
        return entries

    parameters = {
        "image_topics": topics,
        "score_threshold": score_threshold,
        "allow_untrained_rig": True,
    }
    return Scene(parameters, [("detections", DETECTION_ARRAY)], messages)


def instance_scene(images: Sequence[Image], score_threshold: float) -> Scene:
    """Return the scene of cameras that expose together, each of which repeats one image."""
    topics = [_image_topic(camera, image) for camera, image in enumerate(images)]

    def messages(index: int) -> list[Entry]:
        stamp = _FIRST_STAMP + index * PERIOD
        return [
            (stamp, topic, _image_message(stamp, "camera", image))
            for topic, image in zip(topics, images, strict=True)
        ]

    results = [(f"cam{camera}/detections", DETECTION_2D_ARRAY) for camera in range(len(images))]
    parameters = {"image_topics": topics, "score_threshold": score_threshold}
    return Scene(parameters, results, messages)


def pose_scene(frame: RgbdFrame) -> Scene:
    """Return the scene of an RGB-D camera that repeats one frame."""
    depth = frame.depth.decoded()[0].astype("<u2")
    depth_bytes = depth[..., None].view(np.uint8)

    def messages(index: int) -> list[Entry]:
        stamp = _FIRST_STAMP + index * PERIOD
        info = camera_info(stamp, "camera", frame.colour.size, frame.intrinsics)
        return [
            (stamp, "cam0/camera_info", info),
            (stamp, "cam0/image_raw", _image_message(stamp, "camera", frame.colour)),
            (stamp, "depth/image_raw", raw_image(stamp, "camera", depth_bytes, "16UC1")),
        ]

    parameters = {"image_topic": "cam0/image_raw", "depth_topic": "depth/image_raw"}
    return Scene(parameters, [("detections", DETECTION_ARRAY)], messages)


def _image_topic(camera: int, image: Image) -> str:
    if isinstance(image, CompressedImage):
        return f"cam{camera}/image_raw/compressed"
    return f"cam{camera}/image_raw"


def _image_message(stamp: int, frame_id: str, image: Image) -> Any:
    """Return the message of a compressed image as it is, and of any other as rgb8."""
    if isinstance(image, CompressedImage):
        return compressed_image(stamp, frame_id, bytes(image.data))
    raw = image.decoded()
    is_rgb8 = raw.pixels.shape[2] == 3 and raw.rgb_channels == (0, 1, 2)
    rgb = raw.pixels if is_rgb8 else raw.pixels.take(raw.rgb_channels, axis=2)
    return raw_image(stamp, frame_id, rgb, "rgb8")
