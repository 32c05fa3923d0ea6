"""The parameters of the BEVDet4D node, which replay reads too."""

from pydantic import Field

from bev_perception.engines.engine import EngineName
from bev_perception.sensors.settings import RigSettings

NODE_NAME = "bevdet4d"
TRUTH_NAMESPACE = "/ground_truth"
SCORE_THRESHOLD = 0.3


class BevDetSettings(RigSettings):
    model: str = Field(
        default="", description="The folder that `bev-perception import` or `train` made, or demo."
    )
    engine: EngineName = Field(
        default=EngineName.AUTO, description="auto, tensorrt, torch or onnxruntime."
    )
    score_threshold: float = Field(
        default=SCORE_THRESHOLD, ge=0, le=1, description="Boxes must score above this."
    )
