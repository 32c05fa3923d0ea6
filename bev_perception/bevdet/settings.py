"""The parameters of the BEVDet4D node, which the commands read too."""

from pydantic import Field

from bev_perception.engines.settings import ModelSettings
from bev_perception.sensors.settings import RigSettings

SCORE_THRESHOLD = 0.3


class BevDetSettings(RigSettings, ModelSettings):
    """All parameters of the BEVDet4D node."""

    score_threshold: float = Field(
        default=SCORE_THRESHOLD, ge=0, le=1, description="Boxes must score above this."
    )
    allow_untrained_rig: bool = Field(
        default=False,
        description="Read cameras outside the range that the model serves. It is for measuring.",
    )
    head_start: bool = Field(
        default=True, description="Start on each image of staggered cameras as it arrives."
    )
