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
Topics = Annotated[
    tuple[Topic, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
]


def _distinct(topics: tuple[str, ...]) -> tuple[str, ...]:
    if repeated := {topic for topic in topics if topics.count(topic) > 1}:
        raise ValueError(f"{', '.join(sorted(repeated))} is listed twice")
    return topics


ImageTopics = Annotated[
    Topics,
    Field(max_length=MAX_CAMERAS, description="One raw or compressed image topic for each camera."),
    AfterValidator(_distinct),
]


class RigSettings(Record):
    image_topics: ImageTopics = ()
    info_topics: Topics = Field(
        default=(), description="Their CameraInfo topics. By default, the camera_info beside each."
    )
    base_frame: FrameName = Field(
        default="", description="The vehicle's frame. By default, found in TF."
    )
    base_height: Annotated[float, Field(ge=-20, le=20)] | Literal["auto"] = Field(
        default="auto", description="Metres from the ground up to the base frame, or auto."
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
