"""What users set about their RGB-D camera."""

from typing import Annotated

from pydantic import AfterValidator, Field, model_validator

from bev_perception.sensors.settings import topic_name
from bev_perception.sensors.topics import CameraTopics, Content, sibling_info_topic
from bev_perception.validation import Record

OptionalTopic = Annotated[str, AfterValidator(lambda typed: typed.strip() and topic_name(typed))]


class RgbdSettings(Record):
    cloud_topic: OptionalTopic = Field(
        default="", description="An organised, coloured PointCloud2, in place of the images."
    )
    image_topic: OptionalTopic = Field(default="", description="Raw or compressed colour.")
    depth_topic: OptionalTopic = Field(default="", description="Depth that is aligned to it.")
    info_topic: OptionalTopic = Field(
        default="", description="The colour's CameraInfo. By default, the camera_info beside it."
    )
    max_skew: float = Field(
        default=0.05, ge=0, le=1, description="Seconds by which colour and depth may differ."
    )

    @model_validator(mode="after")
    def _one_input(self) -> "RgbdSettings":
        if self.cloud_topic and (self.image_topic or self.depth_topic):
            raise ValueError("give cloud_topic, or image_topic and depth_topic, but not both")
        if bool(self.image_topic) != bool(self.depth_topic):
            raise ValueError("give both image_topic and depth_topic")
        return self

    def camera_topics(self) -> list[CameraTopics]:
        """The cloud, or the colour and then the depth. Empty if none is named."""
        if not self.image_topic:
            return [CameraTopics(self.cloud_topic, "", Content.CLOUD)] if self.cloud_topic else []
        colour = CameraTopics(
            self.image_topic, self.info_topic or sibling_info_topic(self.image_topic)
        )
        return [colour, CameraTopics(self.depth_topic, "", Content.DEPTH)]
