"""The parameters of the instances node, which replay reads too."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PositiveFloat

from bev_perception.engines.settings import ModelSettings, Precision, typed_name
from bev_perception.ops.regions.propose import MOST_PROPOSALS
from bev_perception.sensors.settings import ImageSettings
from bev_perception.validation import Record

SCORE_THRESHOLD = 0.3


def _names(given: object) -> object:
    return (
        [name.strip() for name in given.split(",") if name.strip()]
        if isinstance(given, str)
        else given
    )


Names = Annotated[tuple[str, ...], BeforeValidator(_names)]


class NetworkSettings(Record):
    precision: Precision = "fp16"
    proposals: int = Field(
        default=MOST_PROPOSALS, ge=1, le=MOST_PROPOSALS, description="Faster R-CNN's, in an image."
    )
    matrix_nms: Annotated[Literal["gaussian", "linear"], BeforeValidator(typed_name)] = Field(
        default="gaussian", description="How SOLOv2's scores decay: gaussian or linear."
    )


class Options(NetworkSettings):
    keep_masks: bool = False
    """Each whole mask, beside the image of ids."""


class ClassifierSettings(Record):
    classifier: str = Field(default="", description="An ONNX classifier to run on each crop.")
    classifier_labels: Names = Field(default=(), description="Of its outputs. By default, numbers.")
    classifier_classes: Names = Field(default=(), description="Those to crop. By default, all.")
    classifier_mean: tuple[float, float, float] = Field(
        default=(0.485, 0.456, 0.406), description="Subtracted from RGB in 0 to 1."
    )
    classifier_std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = Field(
        default=(0.229, 0.224, 0.225), description="Which is then divided by this."
    )


class InstanceSettings(ClassifierSettings, NetworkSettings, ImageSettings, ModelSettings):
    score_threshold: float = Field(
        default=SCORE_THRESHOLD, ge=0, le=1, description="Instances must score above this."
    )
