"""What a PVN3D model was trained with. It is stored in the model folder."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt, field_validator

from bev_perception.engines.model_folder import ModelFolder
from bev_perception.results.poses.objects import RigidObject
from bev_perception.validation import Record, validated

FAMILY = "pvn3d"
NORMAL_NEIGHBOURS = 50
"""The number of nearest points from which a normal is computed."""
BALL_NEIGHBOURS = 16, 32
"""The number of points in a ball, at each of a level's two scales."""
POINT_FEATURES = 6
"""The number of features that a point starts with: its colour and its normal."""
InputSide = Annotated[int, Field(ge=48, le=2048, multiple_of=8)]


class Level(Record):
    """One level of PointNet++, which describes the balls around some points at two scales."""

    centres: PositiveInt
    """The number of points that are sampled as the centres of balls."""
    radii: tuple[PositiveFloat, PositiveFloat]
    """The radius of the balls at each scale, in metres."""
    widths: tuple[tuple[int, int, int], tuple[int, int, int]]
    """The widths of the three layers at each scale."""
    propagated: PositiveInt
    """The width of the features that flow back to the level before."""


_LEVELS = (
    Level(centres=2048, radii=(0.0175, 0.025), widths=((16, 16, 32), (32, 32, 64)), propagated=128),
    Level(centres=1024, radii=(0.025, 0.05), widths=((64, 64, 128), (64, 96, 128)), propagated=256),
    Level(centres=512, radii=(0.05, 0.1), widths=((128, 196, 256),) * 2, propagated=512),
    Level(centres=128, radii=(0.1, 0.2), widths=((256, 256, 512), (256, 384, 512)), propagated=512),
)


class Pvn3dConfig(Record):
    """The objects and the architecture of a PVN3D model."""

    variant: Literal["linemod", "ycb"]
    """The data set whose recipe the model follows.

    That of YCB-Video takes RGB, fills depth, has finer normals, and regroups points by their votes.
    """
    objects: dict[int, RigidObject] = Field(min_length=1)
    """The objects by their ids in the data set, in the order of the labels from 1."""
    input_size: tuple[InputSide, InputSide] = (640, 480)
    """Frames are scaled to fit into this width and height."""
    points: PositiveInt = 12288
    """The number of pixels that are sampled as points."""
    levels: tuple[Level, ...] = _LEVELS
    """The levels of the cloud branch, from fine to coarse."""
    backbone_blocks: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt] = (3, 4, 6, 3)
    """The number of blocks in each of the four layers of the image branch's ResNet."""
    channels: PositiveInt = 64
    """The unit of every width outside the levels."""
    slopes: tuple[float, float, float] = (0.25, 0.25, 0.25)
    """The slope that the PReLU has learned after each doubling of the image branch's map."""

    @field_validator("objects")
    @classmethod
    def _require_distinct_names(cls, objects: dict[int, RigidObject]) -> dict[int, RigidObject]:
        names = [rigid_object.name for rigid_object in objects.values()]
        if len(set(names)) < len(names):
            raise ValueError(f"two are named {max(names, key=names.count)}")
        return objects


def read_config(model: ModelFolder) -> Pvn3dConfig:
    """Return a model's configuration, or raise if it is of another family or invalid."""
    model.require_family(FAMILY)
    return validated(Pvn3dConfig, model.metadata.config, model.path)
