"""Finds the cameras among recorded topics: their images, and the CameraInfo of each."""

import logging
from typing import Any

from bev_perception.bags.source import CAMERA_INFO, IMAGES, Source
from bev_perception.errors import PerceptionError
from bev_perception.recordings.streams import one_stream_a_camera
from bev_perception.sensors.decoding.encodings import is_measurement
from bev_perception.sensors.decoding.packets import with_header
from bev_perception.sensors.settings import MAX_CAMERAS, RigSettings
from bev_perception.sensors.topics import CameraTopics, sibling_info_topic
from bev_perception.sensors.transports import colour_forms, without_transport

logger = logging.getLogger(__name__)


def find_cameras(source: Source, settings: RigSettings) -> list[CameraTopics]:
    """Return the cameras that the settings name, or else all that have a CameraInfo."""
    images = source.topics_of_type(*IMAGES)
    infos = source.topics_of_type(CAMERA_INFO)
    if settings.image_topics:
        return [
            CameraTopics(
                find_colour_topic(source, named.image),
                find_topic(source, infos, named.info),
            )
            for named in settings.camera_topics()
        ]

    calibrated = {}
    for image in images:
        first = first_message(source, image)
        if is_measurement(first):
            continue
        if info := find_info_topic(source, image, first.header.frame_id, infos):
            calibrated[CameraTopics(image, info)] = first
        else:
            logger.warning("Leaving out %s: it has no CameraInfo", image)
    cameras = one_stream_a_camera(calibrated)
    if not 0 < len(cameras) <= MAX_CAMERAS:
        raise PerceptionError(
            f"{source} has {len(cameras)} cameras with images and CameraInfo, and a rig "
            f"has 1 to {MAX_CAMERAS}. Its topics are: {', '.join(source.topics)}"
        )
    return cameras


def first_message(source: Source, topic: str) -> Any:
    """Return a topic's first message, in a form that has a header."""
    _, message = next(source.messages([topic]))
    return with_header(message)


def find_colour_topic(source: Source, name: str) -> str:
    """Return the image topic of this name, or else its best compressed form."""
    return find_topic(source, source.topics_of_type(*IMAGES), *colour_forms(name))


def find_info_topic(source: Source, image: str, frame_id: str, infos: list[str]) -> str | None:
    """Return the CameraInfo beside an image topic, or else the most alike one in its frame."""
    sibling = sibling_info_topic(without_transport(image))
    if sibling in infos:
        return sibling
    same_frame = [info for info in infos if first_message(source, info).header.frame_id == frame_id]
    parts = set(image.split("/"))
    return max(same_frame, key=lambda info: len(parts.intersection(info.split("/"))), default=None)


def find_topic(source: Source, available: list[str], *names: str) -> str:
    """Return the first of the names that is available, as an absolute one."""
    for name in names:
        topic = "/" + name.lstrip("/")
        if topic in available:
            return topic
    raise PerceptionError(
        f"{source} has no {names[0]}. Of that type it has: {', '.join(available)}"
    )
