"""The parameters of every node that runs a model."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from bev_perception.engines.engine import EngineName
from bev_perception.validation import Record


def typed_name(given: object) -> object:
    return given.strip().lower() if isinstance(given, str) else given


Precision = Annotated[
    Literal["fp16", "fp32"],
    BeforeValidator(typed_name),
    Field(description="Of the network on a GPU: fp16 or fp32."),
]


class ModelSettings(Record):
    model: str = Field(
        default="", description="The folder that `bev-perception import` or `train` made, or demo."
    )
    engine: Annotated[EngineName, BeforeValidator(typed_name)] = Field(
        default=EngineName.AUTO, description="auto, tensorrt, torch or onnxruntime."
    )
    autostart: bool = Field(
        default=True, description="Configure and activate the node without a lifecycle manager."
    )
