"""The parameters of the pose node, which replay reads too."""

from pydantic import Field

from bev_perception.engines.settings import ModelSettings, Precision
from bev_perception.sensors.rgbd_settings import RgbdSettings

SCORE_THRESHOLD = 0.2
MIN_POINTS = 10


class PoseSettings(RgbdSettings, ModelSettings):
    """The parameters of the camera, the model and the published poses."""

    precision: Precision = Field(
        default="fp16", description="On a GPU, the network runs in this precision: fp16 or fp32."
    )
    score_threshold: float = Field(
        default=SCORE_THRESHOLD,
        ge=0,
        le=1,
        description="A pose is reported only if it scores above this value, from 0 to 1.",
    )
    min_points: int = Field(
        default=MIN_POINTS,
        ge=1,
        le=1_000_000,
        description="An object is reported only if at least this many of the sampled points agree "
        "on its centre.",
    )
    refine: bool = Field(
        default=False,
        description="Refine each pose by ICP against the object's surface. This needs Open3D, and "
        "a model that was imported with --meshes.",
    )
    publish_tf: bool = Field(
        default=False, description="Publish each object's pose as a TF frame on /tf."
    )
    tf_prefix: str = Field(
        default="",
        pattern=r"^([^/\s]\S*)?$",
        description="With publish_tf, each object's TF frame is named by this prefix and the "
        "object's id. The prefix may not start with a slash or contain spaces.",
    )
