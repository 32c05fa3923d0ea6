"""The command that builds a model's engines and kernels ahead of time."""

import logging
from typing import Annotated

from typer import Option

from bev_perception.cli.options import Engine, ModelArgument, Params, parse_size
from bev_perception.sensors.settings import MAX_CAMERAS

logger = logging.getLogger(__name__)


def build(
    model: ModelArgument,
    cameras: Annotated[
        int | None,
        Option(
            min=1,
            max=MAX_CAMERAS,
            help="Build for this many cameras. For 3D boxes, count each view that doctor lists.",
            show_default="those of --params, or 6",
        ),
    ] = None,
    size: Annotated[
        str, Option(help="Build a 2D model for images of this width and height.")
    ] = "1280x720",
    engine: Engine = None,
    params: Params = None,
) -> None:
    """Build and check a model's engines and kernels, so that its node starts quickly.

    Example: bev-perception build MODEL --params robot.yaml
    """
    from bev_perception.cli.families import model_settings

    image_size = parse_size(size)
    family, settings = model_settings(params, model, engine=engine)
    pipeline = family.load(settings, cameras or settings.camera_count(), live=True)
    pipeline.build_for(image_size)
    logger.info("%s passed its self-check", model)
