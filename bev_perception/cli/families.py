"""The one place that lists the families of models. Commands import it only when they run."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from bev_perception.bevdet.family import BevDetFamily
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.errors import PerceptionError
from bev_perception.instances.family import InstancesFamily
from bev_perception.pvn3d.family import Pvn3dFamily
from bev_perception.ros.parameter_file import named_model, read_settings
from bev_perception.seam.family import AnyFamily

DEFAULT_FAMILY = BevDetFamily()
"""The family that a command assumes when it is given no model."""
FAMILIES: tuple[AnyFamily, ...] = (
    Pvn3dFamily(),
    InstancesFamily(),
    DEFAULT_FAMILY,  # It comes last, since it recognises any checkpoint.
)


def family_of(model: ModelFolder) -> AnyFamily:
    for family in FAMILIES:
        if family.name == model.metadata.family:
            return family
    raise PerceptionError(
        f"{model.path} holds a {model.metadata.family} model, which this release does not know"
    )


def family_of_checkpoint(keys: Collection[str]) -> AnyFamily:
    return next(family for family in FAMILIES if family.recognises(keys))


def optional_model_settings(
    params: Path | None, model: str | None, **options: object
) -> tuple[AnyFamily, Any]:
    """Return the family and the settings of the model that an option or the file names, if any."""
    if params and not model:
        named = named_model(params, DEFAULT_FAMILY.node_name)
        model = str(named) if named else None
    family = family_of(ModelFolder(model)) if model else DEFAULT_FAMILY
    return family, read_settings(family, params, model=model, **options)


def model_settings(
    params: Path | None, model: str | None, **options: object
) -> tuple[AnyFamily, Any]:
    """Return the family and the settings of the model that an option or the file must name."""
    family, settings = optional_model_settings(params, model, **options)
    if not settings.model:
        raise PerceptionError("give --model, the folder that `bev-perception import` made")
    return family, settings
