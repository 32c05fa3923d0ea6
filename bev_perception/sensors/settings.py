"""What users set about their cameras and frames."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator

from bev_perception.sensors.topics import CameraTopics, sibling_info_topic
from bev_perception.validation import Record

MAX_CAMERAS = 32
_TOPIC_NAME = re.compile(r"(~/|/)?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", re.ASCII)


def topic_name(typed: str) -> str:
    if not _TOPIC_NAME.fullmatch(name := typed.strip().rstrip("/")):
        raise ValueError(f"{typed!r} is no ROS topic name")
    return name


Topic = Annotated[str, AfterValidator(topic_name)]
FrameName = Annotated[str, AfterValidator(lambda name: name.strip().strip("/"))]
_AS_LIST = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
Topics = Annotated[tuple[Topic, ...], _AS_LIST]


def _distinct(topics: tuple[str, ...]) -> tuple[str, ...]:
    if repeated := {topic for topic in topics if topics.count(topic) > 1}:
        raise ValueError(f"{', '.join(sorted(repeated))} is listed twice")
    return topics


ImageTopics = Annotated[
    Topics,
    Field(max_length=MAX_CAMERAS, description="One raw or compressed image topic for each camera."),
    AfterValidator(_distinct),
]


def _flattened(given: object) -> object:
    """Take pairs too, and the text of pairs that Nav2's footprint is, as ROS cannot nest lists."""
    if isinstance(given, str):
        return re.findall(r"[^][,\s]+", given)
    if isinstance(given, list | tuple) and all(isinstance(pair, list | tuple) for pair in given):
        return [number for pair in given for number in pair]
    return given


def _polygon(numbers: tuple[float, ...]) -> tuple[float, ...]:
    if numbers and (len(numbers) < 6 or len(numbers) % 2):
        raise ValueError("give an x and a y for each of at least three corners")
    return numbers


Outline = Annotated[
    tuple[Annotated[float, Field(ge=-100, le=100)], ...],
    Field(max_length=256),
    BeforeValidator(_flattened),
    AfterValidator(_polygon),
]


class ImageSettings(Record):
    """The parameters of cameras whose images are each a frame."""

    image_topics: ImageTopics = ()

    def camera_topics(self) -> list[CameraTopics]:
        return [CameraTopics(topic, "") for topic in self.image_topics]


class RigSettings(Record):
    image_topics: ImageTopics = ()
    info_topics: Topics = Field(
        default=(), description="Their CameraInfo topics. By default, the camera_info beside each."
    )
    base_frame: FrameName = Field(
        default="", description="The vehicle's frame. By default, found in TF."
    )
    base_height: Annotated[float, Field(ge=-20, le=20)] | Literal["auto"] = Field(
        default="auto",
        description="Metres from the ground up to the base frame. auto: by base_footprint, or 0.",
    )
    body_tilt: bool = Field(
        default=True, description="Correct for the pitch and roll of the body that odometry shows."
    )
    body_outline: Outline = Field(
        default=(),
        description="The corners of the robot in the base frame, as x, y, x, y and so on.",
    )
    body_masks: Annotated[tuple[str, ...], _AS_LIST] = Field(
        default=(), description="An image file for each camera, black where it sees the robot."
    )
    odom_frame: FrameName = Field(
        default="",
        description="The frame in which the vehicle moves smoothly. By default, found in TF.",
    )
    output_frame: FrameName = Field(
        default="", description="The frame of the results. By default, the base frame."
    )
    max_skew: float = Field(
        default=0.5, ge=0, le=1, description="Seconds by which the stamps of one set may differ."
    )

    @field_validator("info_topics")
    @classmethod
    def _one_each(cls, topics: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        if topics and len(topics) != len(info.data.get("image_topics", topics)):
            raise ValueError("give one for each of image_topics")
        return topics

    def camera_topics(self) -> list[CameraTopics]:
        info_topics = self.info_topics or map(sibling_info_topic, self.image_topics)
        return [CameraTopics(*pair) for pair in zip(self.image_topics, info_topics, strict=True)]
