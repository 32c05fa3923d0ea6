"""The parameters of the BEVDet4D node, which replay reads too."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from bev_perception.engines.engine import EngineName
from bev_perception.sensors.settings import RigSettings

NODE_NAME = "bevdet4d"
TRUTH_NAMESPACE = "/ground_truth"
SCORE_THRESHOLD = 0.3


def _typed_name(given: object) -> object:
    return given.strip().lower() if isinstance(given, str) else given


class BevDetSettings(RigSettings):
    model: str = Field(
        default="", description="The folder that `bev-perception import` or `train` made, or demo."
    )
    engine: Annotated[EngineName, BeforeValidator(_typed_name)] = Field(
        default=EngineName.AUTO, description="auto, tensorrt, torch or onnxruntime."
    )
    score_threshold: float = Field(
        default=SCORE_THRESHOLD, ge=0, le=1, description="Boxes must score above this."
    )
    autostart: bool = Field(
        default=True, description="Configure and activate the node without a lifecycle manager."
    )
