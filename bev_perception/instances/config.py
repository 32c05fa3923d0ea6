"""What a 2D model was trained with. It is stored in the model folder."""

from math import ceil
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from bev_perception.engines.model_folder import ModelFolder
from bev_perception.ops.images.crop import Crop, Filter
from bev_perception.validation import Record, validated

FAMILY = "instances"
BGR_MEAN, BGR_STD = (103.53, 116.28, 123.675), (57.375, 57.12, 58.395)
MOST_INSTANCES = 100
GRIDS = 40, 36, 24, 16, 12
CANDIDATES = 1024
"""The pairs of a cell and a class whose masks SOLOv2 computes."""
Side = Annotated[int, Field(ge=32, le=4096)]


class InstanceConfig(Record):
    architecture: Literal["solov2", "faster_rcnn"]
    classes: tuple[str, ...] = Field(min_length=1)
    """Without the background."""
    side_limits: tuple[Side, Side] = (1333, 800)
    """Images are scaled until their longer or their shorter side meets its limit."""
    backbone_blocks: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt] = (3, 4, 6, 3)
    basic_blocks: bool = False
    backbone_channels: PositiveInt = 64
    norm_epsilon: NonNegativeFloat = 1e-5
    pyramid_channels: PositiveInt = 256
    tower_depth: PositiveInt = 4
    tower_channels: PositiveInt = 512
    mask_channels: PositiveInt = 256

    @property
    def has_masks(self) -> bool:
        return self.architecture == "solov2"

    def crop(self, size: tuple[int, int]) -> Crop:
        """mmdet rounds the scaled sides, and torchvision truncates them."""
        solo = self.architecture == "solov2"
        scale = min(self.side_limits[0] / max(size), self.side_limits[1] / min(size))
        width, height = (max(int(side * scale + solo / 2), 1) for side in size)
        padded, scales = (
            (32 * ceil(width / 32), 32 * ceil(height / 32)),
            (width / size[0], height / size[1]),
        )
        return Crop(
            size, padded, scales, (width, height), 0, 0, Filter.OPENCV if solo else Filter.FLOAT
        )


def read_config(model: ModelFolder) -> InstanceConfig:
    model.require_family(FAMILY)
    return validated(InstanceConfig, model.metadata.config, model.path)
