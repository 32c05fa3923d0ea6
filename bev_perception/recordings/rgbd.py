"""The recording of an RGB-D camera."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

from bev_perception.bags.source import CAMERA_INFO, CLOUD, IMAGES, Source
from bev_perception.errors import InputError, PerceptionError
from bev_perception.overlap import on_threads
from bev_perception.recordings.cameras import (
    find_colour_topic,
    find_info_topic,
    find_topic,
    first_message,
)
from bev_perception.recordings.recording import BagRecording
from bev_perception.recordings.streams import one_stream_a_camera
from bev_perception.sensors.assembly.alignment import is_aligned, with_depth_info
from bev_perception.sensors.assembly.rgbd import RgbdAssembler
from bev_perception.sensors.decoding.encodings import is_colour, is_depth
from bev_perception.sensors.image import CompressedImage
from bev_perception.sensors.rgbd import RgbdFrame
from bev_perception.sensors.rgbd_settings import RgbdSettings
from bev_perception.sensors.stamps import frame_of
from bev_perception.sensors.topics import CameraTopics, Content, sibling_info_topic

LabelledFrame = tuple[RgbdFrame, Any]


class RgbdRecording(BagRecording[RgbdFrame]):
    """The frames of the camera that the settings name, or else of the only one."""

    def __init__(self, source: Source, settings: RgbdSettings) -> None:
        named = [_as_recorded(source, topics) for topics in settings.camera_topics()]
        topics = named or _only_camera(source)
        if topics[0].content != Content.CLOUD:
            colour, depth = topics
            topics = [colour, _with_info_if_unaligned(source, colour, depth)]
        super().__init__(
            source, RgbdAssembler(settings.with_rectification(topics), settings.max_skew)
        )

    def decode_ahead(self, pairs: Iterable[LabelledFrame]) -> Iterator[LabelledFrame]:
        return decode_pngs(pairs)

    def parameters(self) -> dict[str, Any]:
        if self.cameras[0].content == Content.CLOUD:
            return {"cloud_topic": self.cameras[0].image}
        colour, depth = self.cameras
        parameters: dict[str, Any] = {"image_topic": colour.image, "depth_topic": depth.image}
        if colour.info != sibling_info_topic(colour.image):
            parameters["info_topic"] = colour.info
        if colour.stated_rectified is not None:
            parameters["rectified"] = colour.rectified
        return parameters


def decode_pngs(pairs: Iterable[LabelledFrame]) -> Iterator[LabelledFrame]:
    """Decode on several threads, since a PNG takes longer to decode than the network to run."""
    return on_threads(_decode, pairs)


def _decode(pair: LabelledFrame) -> LabelledFrame:
    frame, labels = pair
    with suppress(InputError):  # The pipeline tries again, and names the fault.
        frame = replace(frame, depth=frame.depth.decoded())
        if isinstance(frame.colour, CompressedImage) and not frame.colour.is_whole_jpeg:
            frame = replace(frame, colour=frame.colour.decoded())
    return frame, labels


def _as_recorded(source: Source, named: CameraTopics) -> CameraTopics:
    """Return the names under which a camera's topics were recorded."""
    if named.content == Content.COLOUR:
        image = find_colour_topic(source, named.image)
    else:
        types = [CLOUD] if named.content == Content.CLOUD else IMAGES
        compressed = named.image + named.content.value
        image = find_topic(source, source.topics_of_type(*types), named.image, compressed)
    info = ""
    if named.info:
        info = find_topic(source, source.topics_of_type(CAMERA_INFO), named.info)
    return CameraTopics(image, info, named.content)


def _with_info_if_unaligned(
    source: Source, colour: CameraTopics, depth: CameraTopics
) -> CameraTopics:
    """Add the depth's CameraInfo only if it is needed, since TF is then read too."""
    calibrated = with_depth_info(colour, depth)
    if calibrated.info not in source.topics_of_type(CAMERA_INFO):
        return depth
    topics = colour.image, colour.info, depth.image, calibrated.info
    messages = [first_message(source, topic) for topic in topics]
    return depth if is_aligned(*messages) else calibrated


def _only_camera(source: Source) -> list[CameraTopics]:
    """Return colour and depth in one frame, or else a cloud, or else colour and any depth."""
    topics = source.topics_of_type(*IMAGES, CLOUD)
    first = {topic: first_message(source, topic) for topic in topics}
    pairs = list(_image_pairs(source, first))
    clouds = _clouds(source, first)

    def frames(choice: list[CameraTopics]) -> frozenset[str]:
        return frozenset(frame_of(first[topics.image]) for topics in choice)

    in_one_frame = [pair for pair in pairs if len(frames(pair)) == 1]
    usable_clouds = [cloud for cloud in clouds if _is_coloured_image(first[cloud[0].image])]
    # An infrared camera's images have an encoding of depth too.
    named_as_depth = [pair for pair in pairs if "depth" in pair[-1].image]
    choices = in_one_frame or usable_clouds or named_as_depth or pairs or clouds
    cameras = {frames(choice) for choice in choices}
    if len(cameras) != 1:
        raise PerceptionError(
            f"{source} has {len(cameras)} cameras with a cloud, or with colour, CameraInfo and "
            "depth: name one's topics in --params. "
            f"Its topics are: {', '.join(source.topics)}"
        )
    return min(choices, key=_preference)


def _image_pairs(source: Source, first: dict[str, Any]) -> Iterator[list[CameraTopics]]:
    """Yield each calibrated colour topic with each depth topic."""
    images = source.topics_of_type(*IMAGES)
    infos = source.topics_of_type(CAMERA_INFO)
    candidates = {
        CameraTopics(topic, ""): first[topic] for topic in images if is_colour(first[topic])
    }
    colours = [camera.image for camera in one_stream_a_camera(candidates)]
    depths = [topic for topic in images if is_depth(first[topic])]
    for colour, depth in product(colours, depths):
        if info := find_info_topic(source, colour, first[colour].header.frame_id, infos):
            yield [CameraTopics(colour, info), CameraTopics(depth, "", Content.DEPTH)]


def _clouds(source: Source, first: dict[str, Any]) -> list[list[CameraTopics]]:
    """Return the coloured clouds, or else all, so that their lack of colour is reported."""
    clouds = source.topics_of_type(CLOUD)
    coloured = [topic for topic in clouds if _has_colour(first[topic])]
    return [[CameraTopics(topic, "", Content.CLOUD)] for topic in coloured or clouds]


def _has_colour(cloud: Any) -> bool:
    return any(field.name.startswith(("rgb", "red")) or field.name == "r" for field in cloud.fields)


def _is_coloured_image(cloud: Any) -> bool:
    return _has_colour(cloud) and cloud.height != 1


def _preference(choice: list[CameraTopics]) -> tuple[int, ...]:
    """Rank the choices: rectified colour and aligned depth first, and then the shortest names."""
    colour = choice[0]
    depth = choice[-1]
    colour_rank = not colour.rectified, len(colour.image)
    # In a namespace like depth_camera, only the count tells depth from infrared.
    depth_rank = "align" not in depth.image, -depth.image.count("depth"), len(depth.image)
    return *colour_rank, *depth_rank
