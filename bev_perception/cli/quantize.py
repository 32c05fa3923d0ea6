"""The command that makes an INT8 model."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Option

from bev_perception import extras
from bev_perception.cli.options import ModelArgument, NewModel, Params

logger = logging.getLogger(__name__)


def quantize(
    model: ModelArgument,
    bag: Annotated[
        Path, Option(help="Calibrate on this bag of your cameras, or for poses on a BOP folder.")
    ],
    output: NewModel,
    params: Params = None,
    frames: Annotated[
        int, Option(min=6, max=200, help="Use this many frames: half calibrate, and half check.")
    ] = 24,
    error_budget: Annotated[
        float,
        Option(min=0, max=1, help="Keep layers in float until each stage's error is within this."),
    ] = 0.05,
    least_agreement: Annotated[
        float,
        Option(min=0, max=1, help="Write nothing unless this share of the results stays the same."),
    ] = 0.95,
) -> None:
    """Make an INT8 model for TensorRT, and check it against the float one.

    Example: bev-perception quantize MODEL --bag BAG -o INT8_MODEL
    """
    from bev_perception.cli.families import model_settings

    family, settings = model_settings(params, model)
    with extras.installed_by(extras.ONNX):
        from bev_perception.deployment.int8.quantise import quantise
    quantise(family, settings, bag, output.expanduser(), frames, error_budget, least_agreement)
    logger.info("Wrote %s", output)
