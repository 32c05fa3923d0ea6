"""What a BEVDet model was trained with. It is stored in the model folder."""

from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from bev_perception.arrays import Array
from bev_perception.bevdet.views.trained_rig import NUSCENES_RIG, TrainedRig
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.validation import Record, validated

FAMILY = "bevdet"
FEATURE_STRIDE = 16
# The networks halve these sides, and join the results again.
GridSide = Annotated[int, Field(gt=0, multiple_of=8)]
InputSide = Annotated[int, Field(gt=0, multiple_of=32)]


class Grid(Record):
    """Square cells on the ground, and one layer of them."""

    origin: tuple[float, float] = (-51.2, -51.2)
    cells: tuple[GridSide, GridSide] = (128, 128)
    """Along x and y."""
    cell_size: PositiveFloat = 0.8
    z_range: tuple[float, float] = (-5.0, 3.0)

    @property
    def cell_from_base(self) -> Array:
        """Metres to fractional cell indices, 4x4."""
        sizes = np.array([self.cell_size, self.cell_size, self.z_range[1] - self.z_range[0]])
        matrix = np.diag([*1 / sizes, 1])
        matrix[:3, 3] = -np.array([*self.origin, self.z_range[0]]) / sizes
        return matrix

    @property
    def corners(self) -> Array:
        """The lowest x and y, and the highest."""
        return np.array([self.origin, self.origin + np.array(self.cells) * self.cell_size])

    @property
    def radius(self) -> float:
        """From the vehicle to the farthest side."""
        return float(abs(self.corners).max())

    @property
    def center_limits(self) -> Array:
        """The lowest and highest box centre believed."""
        low, high = self.corners
        return np.array([[*low - 10, -10], [*high + 10, 10]])


class BevDetConfig(Record):
    """But for the rig, the defaults are those of bevdet-r50-4d-depth."""

    classes: dict[str, PositiveFloat] = Field(
        default={
            "car": 1.0,
            "truck": 0.7,
            "construction_vehicle": 0.7,
            "bus": 0.4,
            "trailer": 0.55,
            "barrier": 1.1,
            "motorcycle": 1.0,
            "bicycle": 1.0,
            "pedestrian": 1.5,
            "traffic_cone": 3.5,
        },
        min_length=1,
    )
    """In label order, each with the factor on its footprint in NMS."""
    max_boxes: int = Field(default=500, ge=1, le=1024)
    nms_iou: float = Field(default=0.2, ge=0, le=1)

    input_size: tuple[InputSide, InputSide] = (704, 256)
    """Width and height."""
    # Training gave ImageNet's red statistics to blue.
    bgr_mean: tuple[float, float, float] = (123.675, 116.28, 103.53)
    bgr_std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (58.395, 57.12, 57.375)
    rig: TrainedRig | None = None
    """None if unknown. Images are then scaled to the input's width, and their bottom is kept."""

    grid: Grid = Grid()
    nearest_depth: PositiveFloat = 1.0
    depth_step: PositiveFloat = 0.5
    depth_bins: int = Field(default=118, ge=1, le=256)
    past_frames: NonNegativeInt = 1
    frame_interval: PositiveFloat = 0.5
    """Seconds between the past frames of training."""

    backbone_blocks: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt] = (3, 4, 6, 3)
    backbone_channels: PositiveInt = 64
    neck_channels: PositiveInt = 512
    camera_aware: bool = True
    aspp_channels: PositiveInt = 96
    bev_channels: int = Field(default=80, ge=1, le=256)
    bev_encoder_channels: tuple[PositiveInt, PositiveInt, PositiveInt] | None = None
    """By default 2, 4 and 8 times `bev_channels`."""
    bev_neck_channels: PositiveInt = 256
    head_channels: PositiveInt = 64

    @property
    def feature_size(self) -> tuple[int, int]:
        return self.input_size[0] // FEATURE_STRIDE, self.input_size[1] // FEATURE_STRIDE

    @property
    def depths(self) -> Array:
        return self.nearest_depth + self.depth_step * np.arange(self.depth_bins)


def read_config(model: ModelFolder) -> BevDetConfig:
    model.require_family(FAMILY)
    # Folders of release 0.1 name no rig, but that of an official checkpoint is known.
    known = {"rig": NUSCENES_RIG} if model.metadata.name in OFFICIAL else {}
    return validated(BevDetConfig, known | model.metadata.config, model.path)


_PLAIN = {
    "rig": NUSCENES_RIG,
    "neck_channels": 256,
    "camera_aware": False,
    "depth_step": 1.0,
    "depth_bins": 59,
}
OFFICIAL = {
    "bevdet-r50": BevDetConfig.model_validate(_PLAIN | {"bev_channels": 64, "past_frames": 0}),
    "bevdet-r50-4d": BevDetConfig.model_validate(_PLAIN),
    "bevdet-r50-4d-depth": BevDetConfig(rig=NUSCENES_RIG),
    "bevdet-r50-4dlongterm-depth": BevDetConfig(rig=NUSCENES_RIG, past_frames=8),
}
