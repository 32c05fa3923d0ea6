"""What a 2D model was trained with. It is stored in the model folder."""

from math import ceil
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from bev_perception.engines.model_folder import ModelFolder
from bev_perception.ops.images.crop import Crop, Filter
from bev_perception.validation import Record, validated

FAMILY = "instances"
BGR_MEAN = 103.53, 116.28, 123.675
BGR_STD = 57.375, 57.12, 58.395
"""ImageNet's statistics, by which both models normalise pixels of 0 to 255."""
STRIDES = 4, 8, 16, 32
"""The pixels of the input along one cell of each level of the feature pyramid."""
MOST_INSTANCES = 100
"""The most instances that one image can have."""
GRIDS = 40, 36, 24, 16, 12
"""The number of cells along a side of each of SOLOv2's grids."""
CANDIDATES = 1024
"""The number of pairs of a cell and a class whose masks SOLOv2 computes."""
MASK_RANKS = 500
"""The number of the best masks that take part in SOLOv2's Matrix NMS."""
Side = Annotated[int, Field(ge=32, le=4096)]


class InstanceConfig(Record):
    """The classes and the architecture of a 2D model."""

    architecture: Literal["solov2", "faster_rcnn"]
    classes: tuple[str, ...] = Field(min_length=1)
    """The names of the classes, without the background."""
    side_limits: tuple[Side, Side] = (1333, 800)
    """Images are scaled until their longer or their shorter side meets its limit."""
    backbone_blocks: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt] = (3, 4, 6, 3)
    """The number of blocks in each of the ResNet's four layers."""
    basic_blocks: bool = False
    """Whether those are basic blocks, as in ResNet-18 and ResNet-34, and not bottlenecks."""
    backbone_channels: PositiveInt = 64
    norm_epsilon: NonNegativeFloat = 1e-5
    """What the ResNet's batch norms add to the variance."""
    pyramid_channels: PositiveInt = 256
    tower_depth: PositiveInt = 4
    """The number of convolutions in each of SOLOv2's towers, which give logits and kernels."""
    tower_channels: PositiveInt = 512
    mask_channels: PositiveInt = 256
    """The width of SOLOv2's mask features, and so of its kernels."""

    @property
    def has_masks(self) -> bool:
        return self.architecture == "solov2"

    def crop(self, size: tuple[int, int]) -> Crop:
        """Return how an image of this size is scaled and padded to become the network's input."""
        # mmdet rounds the scaled sides, and torchvision truncates them.
        if self.architecture == "solov2":
            rounding = 0.5
            resize_filter = Filter.OPENCV
        else:
            rounding = 0.0
            resize_filter = Filter.FLOAT
        longer_limit, shorter_limit = self.side_limits
        scale = min(longer_limit / max(size), shorter_limit / min(size))
        width, height = (max(int(side * scale + rounding), 1) for side in size)
        return Crop(
            source_size=size,
            size=(_padded(width), _padded(height)),
            scale=(width / size[0], height / size[1]),
            resized_size=(width, height),
            left=0,
            top=0,
            filter=resize_filter,
        )


def _padded(side: int) -> int:
    """Round a side up to whole cells of the pyramid's coarsest level."""
    return STRIDES[-1] * ceil(side / STRIDES[-1])


def read_config(model: ModelFolder) -> InstanceConfig:
    """Return a model's configuration, or raise if it is of another family or invalid."""
    model.require_family(FAMILY)
    return validated(InstanceConfig, model.metadata.config, model.path)
