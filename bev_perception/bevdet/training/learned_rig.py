"""The rig that a model records after training: the cameras that it knows, and their range."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from bev_perception.bags.reader import Bag
from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.training.recipe import COMPACT_RIG, Recipe
from bev_perception.bevdet.views.rig_fit import UnfitError, require_usable
from bev_perception.bevdet.views.trained_rig import TrainedCamera, TrainedRig
from bev_perception.bevdet.views.view_plan import full_width, plan_views
from bev_perception.errors import PerceptionError
from bev_perception.recordings.rig import RigRecording
from bev_perception.sensors.body import Body
from bev_perception.sensors.frame import View

_NEW_RIG_TOLERANCE = 1.0
"""The tolerance, in pixels, of the rig that is made for a model that named none."""


def config_to_learn(recipe: Recipe, config: BevDetConfig) -> BevDetConfig:
    """Return the configuration with the range of rigs that the recipe teaches."""
    if recipe.bags:
        views = chain.from_iterable(_first_views(recipe, bag) for bag in recipe.bags)
        rig = rig_to_learn(views, config)
    elif config.rig:
        simulated_range = COMPACT_RIG.model_dump(include={"heights", "least_focal"})
        rig = config.rig.model_copy(update=simulated_range)
    else:
        raise PerceptionError("this model names no rig, so give the bags to fine-tune it on")
    return config.model_copy(update={"rig": rig})


def rig_to_learn(views: Iterable[View], config: BevDetConfig) -> TrainedRig:
    """Return the rig of a model that is tuned on these cameras, whose base is on the ground.

    It keeps its trained cameras. One that no view of those can show is learned as it is.
    """
    views = list(views)
    heights = [float(view.base_from_camera[2, 3]) for view in views]
    least_focal = min(float(view.intrinsics[0, 0]) for view in views)
    tolerance = config.rig.tolerance if config.rig else _NEW_RIG_TOLERANCE

    def rig_of(cameras: list[TrainedCamera]) -> TrainedRig:
        return TrainedRig(
            cameras=tuple(cameras),
            tolerance=tolerance,
            heights=(min(heights), max(heights)),
            least_focal=least_focal,
        )

    cameras = list(config.rig.cameras) if config.rig else []
    for view in views:
        if not cameras or not _can_show(view, rig_of(cameras), config):
            cameras.append(TrainedCamera.of(view, full_width(view, config.input_size)))
    return rig_of(cameras)


def _can_show(view: View, rig: TrainedRig, config: BevDetConfig) -> bool:
    """Tell whether a real camera can be shown to the model as one of the rig's cameras."""
    plan = plan_views(view, config.model_copy(update={"rig": rig}))
    if not config.rig:  # A model that named no rig learns each different camera as it is.
        return plan.is_like_trained(view)
    return plan.field.sees_horizon and plan.field.sees_ground


def _first_views(recipe: Recipe, path: Path) -> Iterator[View]:
    """Yield each camera's view in a bag's first whole set, masked and with its base grounded."""
    with Bag(path) as bag:
        recording = RigRecording(bag, recipe.rig)
        frame = recording.first_whole()
    masked = Body(recipe.rig, len(recording.cameras)).masked(frame)
    for camera, view in masked.grounded().present.items():
        try:
            require_usable(view)
        except UnfitError as error:
            topic = recording.cameras[camera].image
            raise PerceptionError(f"{path}: {topic}: {error}") from error
        yield view
