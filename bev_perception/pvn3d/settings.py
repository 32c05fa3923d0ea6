"""The parameters of the pose node, which replay reads too."""

from pydantic import Field

from bev_perception.engines.settings import ModelSettings, Precision
from bev_perception.sensors.rgbd_settings import RgbdSettings

SCORE_THRESHOLD = 0.2
MIN_POINTS = 10


class PoseSettings(RgbdSettings, ModelSettings):
    precision: Precision = "fp16"
    score_threshold: float = Field(
        default=SCORE_THRESHOLD, ge=0, le=1, description="Poses must score above this."
    )
    min_points: int = Field(
        default=MIN_POINTS,
        ge=1,
        le=1_000_000,
        description="Sampled points that must agree on an object's centre.",
    )
    refine: bool = Field(default=False, description="Refine poses by ICP. Needs Open3D and meshes.")
    publish_tf: bool = Field(default=False, description="Publish a TF frame for each object.")
    tf_prefix: str = Field(default="", pattern=r"^([^/\s]\S*)?$", description="For those frames.")
