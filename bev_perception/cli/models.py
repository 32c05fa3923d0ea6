"""The commands that train, build and time models."""

import json
import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bev_perception import extras
from bev_perception.bevdet.config import read_config
from bev_perception.cli.options import (
    Engine,
    NewModel,
    Params,
    TruthNamespace,
    file_settings,
    given,
    model_settings,
    typed_rig,
    typed_size,
)
from bev_perception.engines.engine import EngineName
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.instances.settings import InstanceSettings
from bev_perception.messages.kinds import TRUTH_NAMESPACE
from bev_perception.output_files import text_output
from bev_perception.pvn3d.settings import PoseSettings
from bev_perception.sensors.settings import MAX_CAMERAS, RigSettings
from bev_perception.validation import validated

logger = logging.getLogger(__name__)


def build(
    model: Annotated[str, Argument(help="A model folder, or demo.")],
    cameras: Annotated[
        int,
        Option(
            min=1,
            max=MAX_CAMERAS,
            help="Of the rig. For 3D boxes, count each view that doctor lists.",
        ),
    ] = 6,
    size: Annotated[str, Option(help="Of the cameras' images, for a 2D model.")] = "1280x720",
    engine: Engine = None,
    params: Params = None,
) -> None:
    """Build and check a model's engines and kernels ahead of time."""
    from bev_perception.bevdet.detector import Detector
    from bev_perception.instances.pipeline import Pipeline
    from bev_perception.pvn3d.pipeline import load_estimator
    from bev_perception.sensors.ledger import Ledger

    match settings := model_settings(params, model=model, engine=engine):
        case PoseSettings():
            load_estimator(settings)
        case InstanceSettings():
            detector = Pipeline(settings, Ledger(cameras)).detector
            for batch in {1, detector.batch}:
                detector.built(typed_size(size), batch)
        case _:
            Detector.load(model, cameras, settings.engine, head_start=settings.head_start)
    logger.info("%s passed its self-check", model)


def train(
    output: NewModel,
    bags: Annotated[list[Path] | None, Argument(show_default="simulated drives")] = None,
    model: Annotated[str | None, Option(help="A model folder to fine-tune, or demo.")] = None,
    steps: Annotated[int | None, Option(help="Of the optimiser.")] = None,
    clips: Annotated[int | None, Option(help="In a batch. Lower it to save memory.")] = None,
    learning_rate: float | None = None,
    drives: Annotated[int | None, Option(help="To simulate, if no bag is given.")] = None,
    params: Params = None,
    truth_namespace: TruthNamespace = TRUTH_NAMESPACE,
) -> None:
    """Train the demo model, or fine-tune one on bags with ground truth. Repeat it to resume."""
    with extras.installed_by(extras.TORCH):
        from bev_perception.bevdet.training import train as training
    from bev_perception.bevdet.training.recipe import Recipe, fine_tuning_defaults

    rig = file_settings(params).model_dump(include=set(RigSettings.model_fields))
    paths = [bag.expanduser().resolve() for bag in bags or []]
    values = given(
        start=model, steps=steps, clips=clips, learning_rate=learning_rate, drives=drives
    )
    values |= {"bags": paths, "rig": rig, "truth": truth_namespace}
    defaults = fine_tuning_defaults(read_config(ModelFolder(model))) if model else {}
    recipe = validated(Recipe, defaults | values, "options")
    training.train(recipe, output.expanduser())
    logger.info("Wrote %s", output)


def bench(
    model: Annotated[
        str,
        Option(help="A folder, or with seeded weights: a BEVDet name, pvn3d, solov2, faster_rcnn."),
    ] = "bevdet-r50-4d-depth",
    bag: Annotated[Path | None, Option(help="Of images.", show_default="made images")] = None,
    rig: Annotated[
        list[str] | None, Option(help="Of made images, as 6x1600x900. It can be repeated.")
    ] = None,
    engine: EngineName = EngineName.AUTO,
    seconds: Annotated[float, Option(min=0, max=600, help="To spend timing each case.")] = 3,
    interfaces: Annotated[bool, Option(help="Also time replay, start-up and the node.")] = True,
    json_file: Annotated[Path | None, Option("--json", help="For all the figures.")] = None,
) -> None:
    """Time a model beside PyTorch, from images in host memory to results on the host."""
    rigs = [*map(typed_rig, rig or ())]
    with extras.installed_by(extras.TORCH):
        from bev_perception.benchmark.bench import FIGURES, benchmark
        from bev_perception.benchmark.table import table
        from bev_perception.benchmark.timing import Request

    with text_output(json_file, FIGURES, [bag]) as output:
        report = benchmark(model, Request(engine, seconds, bag, rigs), interfaces)
        if json_file:
            json.dump(report, output, indent=2)
    print(table(report))
