"""What a BEVDet model was trained with. It is stored in the model folder."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from bev_perception.arrays import Array
from bev_perception.bevdet.views.trained_rig import NUSCENES_RIG, TrainedRig
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.validation import Record, validated

FAMILY = "bevdet"
FEATURE_STRIDE = 16
"""The pixels of the input, along each axis, that make one cell of the image features."""
_CENTRE_MARGIN = 10
"""The metres by which a box's centre may lie beyond the grid's sides, or off the ground."""

# The networks halve these sides, and join the results again.
GridSide = Annotated[int, Field(gt=0, multiple_of=8)]
InputSide = Annotated[int, Field(gt=0, multiple_of=32)]


class Grid(Record):
    """The bird's-eye view (BEV) grid: one layer of square cells on the ground, in metres."""

    origin: tuple[float, float] = (-51.2, -51.2)
    """The lowest x and y, in the base frame."""
    cells: tuple[GridSide, GridSide] = (128, 128)
    """The number of cells along x and along y."""
    cell_size: PositiveFloat = 0.8
    z_range: tuple[float, float] = (-5.0, 3.0)

    @property
    def cell_from_base(self) -> Array:
        """The 4x4 transform from metres to fractional cell indices."""
        bottom, top = self.z_range
        sizes = np.array([self.cell_size, self.cell_size, top - bottom])
        matrix = np.diag([*1 / sizes, 1])
        matrix[:3, 3] = -np.array([*self.origin, bottom]) / sizes
        return matrix

    @property
    def corners(self) -> Array:
        """The corner with the lowest x and y, and the corner with the highest."""
        extent = np.array(self.cells) * self.cell_size
        return np.array([self.origin, self.origin + extent])

    @property
    def radius(self) -> float:
        """The distance from the vehicle to the grid's farthest side."""
        return float(abs(self.corners).max())

    @property
    def center_limits(self) -> Array:
        """The lowest and the highest x, y and z that a box's centre may have."""
        low, high = self.corners
        lowest = [*(low - _CENTRE_MARGIN), -_CENTRE_MARGIN]
        highest = [*(high + _CENTRE_MARGIN), _CENTRE_MARGIN]
        return np.array([lowest, highest])


class BevDetConfig(Record):
    """A model's classes, geometry and layer sizes.

    Except for the rig, the defaults are those of bevdet-r50-4d-depth.
    """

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
    """The class names in label order, each with the factor on its footprint in NMS."""
    max_boxes: int = Field(default=500, ge=1, le=1024)
    nms_iou: float = Field(default=0.2, ge=0, le=1)

    input_size: tuple[InputSide, InputSide] = (704, 256)
    """The width and the height of each view that the network is given."""
    # Training gave ImageNet's red statistics to blue.
    bgr_mean: tuple[float, float, float] = (123.675, 116.28, 103.53)
    bgr_std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (58.395, 57.12, 57.375)
    rig: TrainedRig | None = None
    """The cameras of training, or None if they are unknown.

    Without them, images are scaled to the input's width, and their bottom is kept.
    """

    grid: Grid = Grid()
    nearest_depth: PositiveFloat = 1.0
    depth_step: PositiveFloat = 0.5
    depth_bins: int = Field(default=118, ge=1, le=256)
    past_frames: NonNegativeInt = 1
    frame_interval: PositiveFloat = 0.5
    """The seconds between the past frames of training."""

    backbone_blocks: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt] = (3, 4, 6, 3)
    backbone_channels: PositiveInt = 64
    neck_channels: PositiveInt = 512
    camera_aware: bool = True
    """Whether the depth network is told each camera's calibration and mounting."""
    aspp_channels: PositiveInt = 96
    bev_channels: int = Field(default=80, ge=1, le=256)
    bev_encoder_channels: tuple[PositiveInt, PositiveInt, PositiveInt] | None = None
    """The widths of the BEV encoder's levels. None means 2, 4 and 8 times `bev_channels`."""
    bev_neck_channels: PositiveInt = 256
    head_channels: PositiveInt = 64

    @property
    def feature_size(self) -> tuple[int, int]:
        """The columns and the rows of one view's image features."""
        width, height = self.input_size
        return width // FEATURE_STRIDE, height // FEATURE_STRIDE

    @property
    def footprint_factors(self) -> Array:
        """The factor on each label's footprint in NMS."""
        return np.array(list(self.classes.values()))

    @property
    def depths(self) -> Array:
        """The depth of each bin, in metres."""
        return self.nearest_depth + self.depth_step * np.arange(self.depth_bins)


_WITHOUT_CAMERA_AWARENESS = {
    "rig": NUSCENES_RIG,
    "neck_channels": 256,
    "camera_aware": False,
    "depth_step": 1.0,
    "depth_bins": 59,
}
OFFICIAL = {
    "bevdet-r50": BevDetConfig.model_validate(
        _WITHOUT_CAMERA_AWARENESS | {"bev_channels": 64, "past_frames": 0}
    ),
    "bevdet-r50-4d": BevDetConfig.model_validate(_WITHOUT_CAMERA_AWARENESS),
    "bevdet-r50-4d-depth": BevDetConfig(rig=NUSCENES_RIG),
    "bevdet-r50-4dlongterm-depth": BevDetConfig(rig=NUSCENES_RIG, past_frames=8),
}
"""The configurations of the official checkpoints, by name."""


def read_config(model: ModelFolder) -> BevDetConfig:
    """Return the validated configuration of a model folder, which must be of BEVDet."""
    model.require_family(FAMILY)
    stored = _with_rig_of_old_folder(model.metadata.name, model.metadata.config)
    return validated(BevDetConfig, stored, model.path)


def _with_rig_of_old_folder(model_name: str, stored: dict[str, Any]) -> dict[str, Any]:
    """Migrate the configuration of a folder that release 0.1 wrote, which names no rig.

    Only the rig of an official checkpoint is known, so any other model stays without one.
    """
    if model_name in OFFICIAL and "rig" not in stored:
        return stored | {"rig": NUSCENES_RIG}
    return stored
