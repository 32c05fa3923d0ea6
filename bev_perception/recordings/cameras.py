"""Finds the cameras among recorded topics: their images, and the CameraInfo of each."""

import logging
from collections import defaultdict
from typing import Any

from bev_perception.bags.source import CAMERA_INFO, IMAGES, Source
from bev_perception.errors import PerceptionError
from bev_perception.sensors.decoding.encodings import is_depth
from bev_perception.sensors.settings import MAX_CAMERAS, RigSettings
from bev_perception.sensors.topics import COMPRESSED, CameraTopics, sibling_info_topic

logger = logging.getLogger(__name__)


def find_cameras(source: Source, settings: RigSettings) -> list[CameraTopics]:
    """Return the cameras that the settings name, or else all that have a CameraInfo."""
    images = source.topics_of_type(*IMAGES)
    infos = source.topics_of_type(CAMERA_INFO)
    if settings.image_topics:
        return [
            CameraTopics(
                find_topic(source, images, named.image, named.image + COMPRESSED),
                find_topic(source, infos, named.info),
            )
            for named in settings.camera_topics()
        ]

    choices_by_info: defaultdict[str, list[CameraTopics]] = defaultdict(list)
    for image in images:
        first = first_message(source, image)
        if is_depth(first):
            continue
        if info := find_info_topic(source, image, first.header.frame_id, infos):
            choices_by_info[info].append(CameraTopics(image, info))
        else:
            logger.warning("Leaving out %s: it has no CameraInfo", image)
    if not 0 < len(choices_by_info) <= MAX_CAMERAS:
        raise PerceptionError(
            f"{source} has {len(choices_by_info)} cameras with images and CameraInfo, and a rig "
            f"has 1 to {MAX_CAMERAS}. Its topics are: {', '.join(source.topics)}"
        )
    return [min(choices, key=_preference) for choices in choices_by_info.values()]


def _preference(camera: CameraTopics) -> tuple[bool, bool, int]:
    """Rank one camera's image topics: rectified first, then in colour, then the shortest name."""
    return not camera.rectified, "color" not in camera.image, len(camera.image)


def first_message(source: Source, topic: str) -> Any:
    _, message = next(source.messages([topic]))
    return message


def find_info_topic(source: Source, image: str, frame_id: str, infos: list[str]) -> str | None:
    """Return the CameraInfo beside an image topic, or else the most alike one in its frame."""
    sibling = sibling_info_topic(image)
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
