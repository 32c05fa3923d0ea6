"""The demo model's design, and what can be chosen of a training run."""

from pathlib import Path

from pydantic import Field

from bev_perception.bevdet.config import BevDetConfig, Grid, read_config
from bev_perception.bevdet.training.simulated_rigs import SIMULATED_HEIGHTS, SIMULATED_LEAST_FOCAL
from bev_perception.bevdet.views.trained_rig import TrainedCamera, TrainedRig
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.messages.kinds import TRUTH_NAMESPACE
from bev_perception.seam.requests import TrainRequest
from bev_perception.sensors.settings import RigSettings
from bev_perception.validation import Record, validated

COMPACT_RIG = TrainedRig(
    cameras=(TrainedCamera(focal=(379.5, 379.5), principal_point=(255.5, 47.5), height=1.8),),
    tolerance=0.25,
    heights=SIMULATED_HEIGHTS,
    least_focal=SIMULATED_LEAST_FOCAL,
)
"""The demo model's one trained camera, and the range of the simulated rigs."""
COMPACT = BevDetConfig(
    classes={"car": 1, "truck": 1, "bicycle": 1.5, "pedestrian": 2.5, "traffic_cone": 3.5},
    input_size=(512, 192),
    rig=COMPACT_RIG,
    grid=Grid(origin=(-32, -32), cells=(128, 128), cell_size=0.5),
    depth_bins=72,
    backbone_blocks=(2, 2, 3, 1),
    backbone_channels=16,
    neck_channels=80,
    aspp_channels=24,
    bev_channels=32,
    bev_encoder_channels=(64, 64, 96),
    bev_neck_channels=40,
    head_channels=32,
)
"""The demo model's configuration."""
FIRST_TRAINING_SEED = 1_000_000
"""The seed of the first simulated drive. Smaller seeds are left for testing."""
_RATE_TIMES_WIDTH = 0.016
"""The learning rate of fine-tuning, multiplied by the channels of the backbone."""


class Recipe(Record):
    """The options of a training run. The defaults made the demo model."""

    start: str | None = None
    """The model to fine-tune. Without it, COMPACT is trained from random weights."""
    bags: tuple[Path, ...] = ()
    """The bags to learn from. Without them, drives are simulated."""
    rig: RigSettings = RigSettings()
    """The parameters with which the bags are read."""
    truth: str = TRUTH_NAMESPACE
    """The namespace of the ground truth's topics."""
    drives: int = Field(default=1600, ge=1)
    """The number of drives to simulate if there are no bags."""
    steps: int = Field(default=41_000, ge=1)
    clips: int = Field(default=6, ge=1)
    """The number of clips in a batch."""
    learning_rate: float = Field(default=4e-3, gt=0)

    def sources(self) -> list[Path] | list[int]:
        """Return the bags, or else the seeds of the drives to simulate."""
        if self.bags:
            return list(self.bags)
        return list(range(FIRST_TRAINING_SEED, FIRST_TRAINING_SEED + self.drives))


def recipe_for(request: TrainRequest) -> Recipe:
    """Return the recipe that the options of `train` describe."""
    values = {
        "bags": request.bags,
        "rig": request.settings.model_dump(include=set(RigSettings.model_fields)),
        "truth": request.truth_namespace,
    }
    if model := request.settings.model:
        values["start"] = model
        values |= fine_tuning_defaults(read_config(ModelFolder(model)))
    return validated(Recipe, {**values, **request.options}, "options")


def fine_tuning_defaults(config: BevDetConfig) -> dict[str, float]:
    """Return the options that replace the recipe's defaults when a model is fine-tuned.

    A wider network takes smaller steps: 1e-3 for the demo model, and 2.5e-4 for ResNet-50.
    """
    learning_rate = _RATE_TIMES_WIDTH / config.backbone_channels
    return {"steps": 2000, "clips": 2, "learning_rate": learning_rate}
