"""The parameters of every node that runs a model."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from bev_perception.engines.engine import EngineName
from bev_perception.sensors.topics import CameraTopics
from bev_perception.validation import Record

_USUAL_CAMERAS = 6


def typed_name(given: object) -> object:
    """Return a name as it is spelt here, whatever case and spaces the user typed."""
    return given.strip().lower() if isinstance(given, str) else given


Precision = Annotated[
    Literal["fp16", "fp32"],
    BeforeValidator(typed_name),
    Field(description="The precision of the network on a GPU: fp16 or fp32."),
]


class ModelSettings(Record):
    """A family's settings derive from those of its cameras, and then from this class."""

    model: str = Field(
        default="", description="The folder that `bev-perception import` or `train` made, or demo."
    )
    engine: Annotated[EngineName, BeforeValidator(typed_name)] = Field(
        default=EngineName.AUTO,
        description="The engine that runs the networks: auto, tensorrt, torch or onnxruntime.",
    )
    autostart: bool = Field(
        default=True, description="Configure and activate the node without a lifecycle manager."
    )
    score_threshold: float = Field(
        default=0.3, ge=0, le=1, description="Results must score above this."
    )

    def camera_topics(self) -> list[CameraTopics]:
        """Return the input topics that the parameters name, which may be none."""
        raise NotImplementedError

    def camera_count(self) -> int:
        """Return the number of named input topics, or else that of the usual rig."""
        return len(self.camera_topics()) or _USUAL_CAMERAS
