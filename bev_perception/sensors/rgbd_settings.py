"""The parameters that describe an RGB-D camera."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from pydantic import Field, model_validator

from bev_perception.sensors.settings import OptionalTopic
from bev_perception.sensors.topics import CameraTopics, Content, sibling_info_topic
from bev_perception.validation import Record


class RgbdSettings(Record):
    """The parameters of an RGB-D camera, which sends either a cloud or colour and depth images."""

    cloud_topic: OptionalTopic = Field(
        default="",
        description="The topic of an organised, coloured PointCloud2. "
        "Give it in place of image_topic and depth_topic.",
    )
    image_topic: OptionalTopic = Field(
        default="",
        description="The topic of the colour images, which may be raw or compressed. "
        "Give it together with depth_topic.",
    )
    depth_topic: OptionalTopic = Field(
        default="",
        description="The topic of the depth images. Unless they are aligned to those of "
        "image_topic, they need the camera_info beside them, and TF.",
    )
    info_topic: OptionalTopic = Field(
        default="",
        description="The topic of the colour camera's CameraInfo. "
        "By default, it is the camera_info beside image_topic.",
    )
    rectified: Literal["auto"] | bool = Field(
        default="auto",
        description="Whether the colour images are rectified. "
        "With auto, they are if their topic is named like image_rect.",
    )
    max_skew: float = Field(
        default=0.05,
        ge=0,
        le=1,
        description="The most seconds by which the stamps of a colour image "
        "and its depth image may differ.",
    )

    @model_validator(mode="after")
    def _require_one_input(self) -> "RgbdSettings":
        if self.cloud_topic and (self.image_topic or self.depth_topic):
            raise ValueError("give cloud_topic, or image_topic and depth_topic, but not both")
        if bool(self.image_topic) != bool(self.depth_topic):
            raise ValueError("give both image_topic and depth_topic")
        return self

    def camera_topics(self) -> list[CameraTopics]:
        """Return the topics of the colour and then the depth, or of the cloud, or none."""
        if self.image_topic:
            info_topic = self.info_topic or sibling_info_topic(self.image_topic)
            colour = CameraTopics(self.image_topic, info_topic)
            depth = CameraTopics(self.depth_topic, info="", content=Content.DEPTH)
            return self.with_rectification([colour, depth])
        if self.cloud_topic:
            return [CameraTopics(self.cloud_topic, info="", content=Content.CLOUD)]
        return []

    def with_rectification(self, topics: Sequence[CameraTopics]) -> list[CameraTopics]:
        """Return the camera's topics, with what `rectified` states of them."""
        if self.rectified == "auto":
            return list(topics)
        return [replace(each, stated_rectified=self.rectified) for each in topics]
