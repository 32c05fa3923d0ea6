"""Finds a bag's cameras: image topics, and the CameraInfo that belongs to each."""

import logging

from bev_perception.bags.source import CAMERA_INFO, IMAGES, Source
from bev_perception.errors import PerceptionError
from bev_perception.sensors.decoding.encodings import is_depth
from bev_perception.sensors.settings import MAX_CAMERAS, RigSettings
from bev_perception.sensors.topics import COMPRESSED, CameraTopics, sibling_info_topic

logger = logging.getLogger(__name__)


def find_cameras(bag: Source, settings: RigSettings) -> list[CameraTopics]:
    images = bag.topics_of_type(*IMAGES)
    infos = bag.topics_of_type(CAMERA_INFO)
    if settings.image_topics:
        return [
            CameraTopics(
                recorded(bag, images, named.image, named.image + COMPRESSED),
                recorded(bag, infos, named.info),
            )
            for named in settings.camera_topics()
        ]

    streams: dict[str, list[CameraTopics]] = {}
    for image in images:
        _, first = next(bag.messages([image]))
        if is_depth(first):
            continue
        if info := info_topic(bag, image, first.header.frame_id, infos):
            streams.setdefault(info, []).append(CameraTopics(image, info))
        else:
            logger.warning("Leaving out %s: it has no CameraInfo", image)
    if not 0 < len(streams) <= MAX_CAMERAS:
        raise PerceptionError(
            f"{bag} has {len(streams)} cameras with images and CameraInfo, and a rig has "
            f"1 to {MAX_CAMERAS}. Its topics are: {', '.join(bag.topics)}"
        )
    return [min(choices, key=_preference) for choices in streams.values()]


def _preference(camera: CameraTopics) -> tuple[bool, bool, int]:
    """Among one camera's streams: rectified, then in colour, then the plainest name."""
    return not camera.rectified, "color" not in camera.image, len(camera.image)


def info_topic(bag: Source, image: str, frame_id: str, infos: list[str]) -> str | None:
    if (sibling := sibling_info_topic(image)) in infos:
        return sibling
    same_frame = [i for i in infos if next(bag.messages([i]))[1].header.frame_id == frame_id]
    return max(
        same_frame, key=lambda info: len({*info.split("/")} & {*image.split("/")}), default=None
    )


def recorded(bag: Source, available: list[str], *names: str) -> str:
    for topic in ("/" + name.lstrip("/") for name in names):
        if topic in available:
            return topic
    raise PerceptionError(f"{bag} has no {names[0]}. Of that type it has: {', '.join(available)}")
