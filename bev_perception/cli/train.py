"""The command that trains or fine-tunes a model."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bev_perception import extras
from bev_perception.atomic import reserved
from bev_perception.cli.options import NewModel, Params, TruthNamespace, given
from bev_perception.messages.kinds import TRUTH_NAMESPACE

logger = logging.getLogger(__name__)


def train(
    output: NewModel,
    bags: Annotated[
        list[Path] | None,
        Argument(help="Bags with ground truth to learn from.", show_default="simulated drives"),
    ] = None,
    model: Annotated[
        str | None,
        Option(help="Fine-tune this model folder, or demo.", show_default="random weights"),
    ] = None,
    steps: Annotated[int | None, Option(help="Take this many steps of the optimiser.")] = None,
    clips: Annotated[
        int | None, Option(help="Put this many clips of frames in a batch. Fewer need less memory.")
    ] = None,
    learning_rate: Annotated[
        float | None, Option(help="The highest learning rate of the schedule.")
    ] = None,
    drives: Annotated[
        int | None, Option(help="Simulate this many drives, if no bag is given.")
    ] = None,
    params: Params = None,
    truth_namespace: TruthNamespace = TRUTH_NAMESPACE,
) -> None:
    """Train the demo model, or fine-tune a model on bags. Repeat the command to resume.

    Example: bev-perception train BAG --model MODEL -o NEW_MODEL
    """
    from bev_perception.cli.families import DEFAULT_FAMILY, family_of
    from bev_perception.engines.model_folder import ModelFolder
    from bev_perception.evaluation.repeats import without_repeats
    from bev_perception.ros.parameter_file import read_settings
    from bev_perception.seam.requests import TrainRequest

    family = family_of(ModelFolder(model)) if model else DEFAULT_FAMILY
    request = TrainRequest(
        target=output.expanduser(),
        settings=read_settings(family, params, model=model or ""),
        bags=without_repeats([bag.expanduser().resolve() for bag in bags or []]),
        truth_namespace=truth_namespace,
        options=given(steps=steps, clips=clips, learning_rate=learning_rate, drives=drives),
    )
    with extras.installed_by(extras.TORCH), reserved(request.target):
        family.train(request)
    logger.info("Wrote %s", output)
