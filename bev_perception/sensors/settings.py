"""What users set about their cameras and frames."""

from typing import Annotated

from pydantic import AfterValidator, Field, ValidationInfo, field_validator

from bev_perception.sensors.topics import CameraTopics, sibling_info_topic
from bev_perception.validation import Record

MAX_CAMERAS = 32
Topic = Annotated[str, Field(min_length=1), AfterValidator(lambda name: name.strip().rstrip("/"))]
FrameName = Annotated[str, AfterValidator(lambda name: name.strip().lstrip("/"))]


class RigSettings(Record):
    image_topics: tuple[Topic, ...] = Field(
        default=(),
        max_length=MAX_CAMERAS,
        description="One raw or compressed image topic for each camera.",
    )
    info_topics: tuple[Topic, ...] = Field(
        default=(), description="Their CameraInfo topics. By default, the camera_info beside each."
    )
    base_frame: FrameName = Field(
        default="", description="The vehicle's frame, at ground level. By default, found in TF."
    )
    odom_frame: FrameName = Field(
        default="",
        description="The frame in which the vehicle moves smoothly. By default, found in TF.",
    )
    max_skew: float = Field(
        default=0.1, ge=0, le=1, description="Seconds by which the stamps of one set may differ."
    )

    @field_validator("image_topics")
    @classmethod
    def _distinct(cls, topics: tuple[str, ...]) -> tuple[str, ...]:
        if repeated := {topic for topic in topics if topics.count(topic) > 1}:
            raise ValueError(f"{', '.join(sorted(repeated))} is listed twice")
        return topics

    @field_validator("info_topics")
    @classmethod
    def _one_each(cls, topics: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        if topics and len(topics) != len(info.data.get("image_topics", topics)):
            raise ValueError("give one for each of image_topics")
        return topics

    def camera_topics(self) -> list[CameraTopics]:
        info_topics = self.info_topics or map(sibling_info_topic, self.image_topics)
        return [CameraTopics(*pair) for pair in zip(self.image_topics, info_topics, strict=True)]
