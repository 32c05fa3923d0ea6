"""The parameters of the instances node, which replay reads too."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PositiveFloat

from bev_perception.engines.settings import ModelSettings, Precision, typed_name
from bev_perception.ops.regions.propose import MOST_PROPOSALS
from bev_perception.sensors.settings import ImageSettings
from bev_perception.validation import Record

SCORE_THRESHOLD = 0.3


def _split_names(given: object) -> object:
    """Split a text at its commas, so that names may be given as one text or as a list."""
    if not isinstance(given, str):
        return given
    names = (name.strip() for name in given.split(","))
    return [name for name in names if name]


Names = Annotated[tuple[str, ...], BeforeValidator(_split_names)]


class NetworkSettings(Record):
    """The parameters that are built into a detector's programs."""

    precision: Precision = Field(
        default="fp16", description="On a GPU, the network runs in this precision: fp16 or fp32."
    )
    proposals: int = Field(
        default=MOST_PROPOSALS,
        ge=1,
        le=MOST_PROPOSALS,
        description="Faster R-CNN classifies at most this many proposed regions in each image. "
        "SOLOv2 ignores this parameter.",
    )
    matrix_nms: Annotated[Literal["gaussian", "linear"], BeforeValidator(typed_name)] = Field(
        default="gaussian",
        description="SOLOv2 lowers the score of a mask that overlaps a better one by this decay: "
        "gaussian or linear. Faster R-CNN ignores this parameter.",
    )


class Options(NetworkSettings):
    """The keyword options of `InstanceDetector.load`."""

    keep_masks: bool = Field(
        default=False,
        description="Keep each whole mask of SOLOv2 for `Instances.mask`, beside the image of ids.",
    )


class ClassifierSettings(Record):
    """The parameters of the user's classifier, which gives instances an attribute."""

    classifier: str = Field(
        default="",
        description="Run the ONNX classifier at this path on the crop of each instance. If the "
        "path is empty, no crop is classified.",
    )
    classifier_labels: Names = Field(
        default=(),
        description="Give the classifier's outputs these names, as a list or separated by commas. "
        "By default, they are numbered from 0.",
    )
    classifier_classes: Names = Field(
        default=(),
        description="Run the classifier only on instances of these classes, given as a list or "
        "separated by commas. By default, it runs on all.",
    )
    classifier_mean: tuple[float, float, float] = Field(
        default=(0.485, 0.456, 0.406),
        description="Subtract this mean from each crop's red, green and blue, which run from 0 to "
        "1. A classifier that takes bytes gets them unchanged.",
    )
    classifier_std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = Field(
        default=(0.229, 0.224, 0.225),
        description="Divide each crop's red, green and blue by this standard deviation, after "
        "classifier_mean is subtracted. A classifier that takes bytes gets them unchanged.",
    )


class InstanceSettings(ClassifierSettings, NetworkSettings, ImageSettings, ModelSettings):
    """The parameters of the cameras, the 2D model and the classifier."""

    score_threshold: float = Field(
        default=SCORE_THRESHOLD,
        ge=0,
        le=1,
        description="An instance is reported only if it scores above this value, from 0 to 1.",
    )
