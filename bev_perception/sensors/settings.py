"""The parameters that describe a robot's cameras and TF frames."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator

from bev_perception.sensors.topics import CameraTopics, sibling_info_topic
from bev_perception.validation import Record

MAX_CAMERAS = 32
_TOPIC_NAME = re.compile(r"(~/|/)?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", re.ASCII)
_OUTLINE_NUMBER = re.compile(r"[^][,\s]+")
"""Any text between brackets, commas and spaces."""


def topic_name(typed: str) -> str:
    """Return a topic's name without spaces round it or a final slash, or raise ValueError."""
    name = typed.strip().rstrip("/")
    if not _TOPIC_NAME.fullmatch(name):
        raise ValueError(f"{typed!r} is no ROS topic name")
    return name


def _frame_name(typed: str) -> str:
    return typed.strip().strip("/")


def _as_list(given: object) -> object:
    """Take a single string for a list of one."""
    return [given] if isinstance(given, str) else given


def _require_distinct(topics: tuple[str, ...]) -> tuple[str, ...]:
    if repeated := {topic for topic in topics if topics.count(topic) > 1}:
        raise ValueError(f"{', '.join(sorted(repeated))} is listed twice")
    return topics


def _flatten_corners(given: object) -> object:
    """Return an outline's numbers as one list, since ROS cannot nest lists.

    They may also be given as pairs, or as a text of pairs like Nav2's footprint.
    """
    if isinstance(given, str):
        return _OUTLINE_NUMBER.findall(given)
    if isinstance(given, list | tuple) and all(isinstance(pair, list | tuple) for pair in given):
        return list(chain.from_iterable(given))
    return given


def _require_polygon(numbers: tuple[float, ...]) -> tuple[float, ...]:
    corners, left_over = divmod(len(numbers), 2)
    if numbers and (corners < 3 or left_over):
        raise ValueError("give an x and a y for each of at least three corners")
    return numbers


Topic = Annotated[str, AfterValidator(topic_name)]
Topics = Annotated[tuple[Topic, ...], BeforeValidator(_as_list)]
ImageTopics = Annotated[
    Topics,
    Field(
        max_length=MAX_CAMERAS,
        description="The image topics, one for each camera. Each may be raw or compressed.",
    ),
    AfterValidator(_require_distinct),
]
FrameName = Annotated[str, AfterValidator(_frame_name)]
Outline = Annotated[
    tuple[Annotated[float, Field(ge=-100, le=100)], ...],
    Field(max_length=256),
    BeforeValidator(_flatten_corners),
    AfterValidator(_require_polygon),
]
"""The corners of a polygon in metres, as x, y, x, y and so on. It may be empty."""


def _topic_name_or_empty(typed: str) -> str:
    return topic_name(typed) if typed.strip() else ""


OptionalTopic = Annotated[str, AfterValidator(_topic_name_or_empty)]


class ImageSettings(Record):
    """The parameters of cameras whose images are each a frame."""

    image_topics: ImageTopics = ()

    def camera_topics(self) -> list[CameraTopics]:
        """Return the topics of each camera, none of which needs calibration."""
        return [CameraTopics(topic, info="") for topic in self.image_topics]


class RigSettings(Record):
    """The parameters of a rig: its cameras, its TF frames and the robot's body."""

    image_topics: ImageTopics = ()
    info_topics: Topics = Field(
        default=(),
        description="The CameraInfo topics, one for each of image_topics. "
        "By default, each is the camera_info beside its image topic.",
    )
    rectified: Literal["auto"] | bool | tuple[bool, ...] = Field(
        default="auto",
        description="Whether the images are rectified: true or false for all cameras, or a list "
        "with one for each of image_topics. With auto, those named like image_rect are.",
    )
    base_frame: FrameName = Field(
        default="", description="The vehicle's TF frame. By default, it is found in the TF tree."
    )
    base_height: Annotated[float, Field(ge=-20, le=20)] | Literal["auto"] = Field(
        default="auto",
        description="The height of the base frame above the ground, in metres. "
        "With auto, it is the height above base_footprint, or 0 if TF has no such frame.",
    )
    body_tilt: bool = Field(
        default=True,
        description="If true, the node corrects for the pitch and roll of the robot's body, "
        "as odometry shows them.",
    )
    body_outline: Outline = Field(
        default=(),
        description="The corners of the robot's outline in the base frame, as x, y, x, y and so "
        "on in metres. No box is reported whose centre lies within the outline.",
    )
    body_masks: Annotated[tuple[str, ...], BeforeValidator(_as_list)] = Field(
        default=(),
        description="The paths of mask images, one for each camera. "
        "A mask is black where its camera sees the robot itself.",
    )
    odom_frame: FrameName = Field(
        default="",
        description="The TF frame in which the vehicle moves smoothly. "
        "By default, it is found in the TF tree.",
    )
    odom_topic: OptionalTopic = Field(
        default="",
        description="The topic of the vehicle's nav_msgs/Odometry, if TF does not have its motion.",
    )
    output_frame: FrameName = Field(
        default="",
        description="The TF frame in which results are given. By default, it is the base frame.",
    )
    max_skew: float = Field(
        default=0.5,
        ge=0,
        le=1,
        description="The most seconds by which the stamps of the images in one set may differ.",
    )

    @field_validator("info_topics", "rectified")
    @classmethod
    def _require_one_for_each_camera(cls, given: object, info: ValidationInfo) -> object:
        image_topics = info.data.get("image_topics")  # They are absent if they were refused.
        if image_topics is None or not isinstance(given, tuple):
            return given
        if given and len(given) != len(image_topics):
            raise ValueError("give one for each of image_topics")
        return given

    def camera_topics(self) -> list[CameraTopics]:
        """Return the image topic and the CameraInfo topic of each camera."""
        info_topics = self.info_topics or map(sibling_info_topic, self.image_topics)
        cameras = [
            CameraTopics(image_topic, info_topic)
            for image_topic, info_topic in zip(self.image_topics, info_topics, strict=True)
        ]
        return self.with_rectification(cameras)

    def with_rectification(self, cameras: Sequence[CameraTopics]) -> list[CameraTopics]:
        """Return the cameras, each with what `rectified` states of it."""
        if isinstance(self.rectified, bool):
            return [replace(camera, stated_rectified=self.rectified) for camera in cameras]
        if self.rectified == "auto" or not self.rectified:
            return list(cameras)
        return [
            replace(camera, stated_rectified=stated)
            for camera, stated in zip(cameras, self.rectified, strict=True)
        ]
