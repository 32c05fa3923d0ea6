"""The command that times a model beside its baselines."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from bev_perception import extras
from bev_perception.cli.options import parse_rig
from bev_perception.engines.engine import EngineName
from bev_perception.engines.model_folder import ModelFolder, model_path
from bev_perception.errors import PerceptionError
from bev_perception.output_files import text_output
from bev_perception.scratch import scratch_folder


def bench(
    model: Annotated[
        str,
        Option(
            help="Time this model folder, or seeded weights of this name: pvn3d, solov2, "
            "faster_rcnn or an official BEVDet configuration."
        ),
    ] = "bevdet-r50-4d-depth",
    bag: Annotated[
        Path | None, Option(help="Time the images of this bag.", show_default="synthetic images")
    ] = None,
    rig: Annotated[
        list[str] | None,
        Option(
            help="Time synthetic images of this camera count and size, such as 6x1600x900. "
            "Repeat the option for more rigs."
        ),
    ] = None,
    engine: Annotated[
        EngineName, Option(help="The engine that runs the networks.")
    ] = EngineName.AUTO,
    seconds: Annotated[
        float, Option(min=0, max=600, help="Spend this many seconds on timing each case.")
    ] = 3,
    interfaces: Annotated[
        bool, Option(help="Also time replay, its start-up and the live node.")
    ] = True,
    json_file: Annotated[
        Path | None, Option("--json", help="Write all the figures to this JSON file.")
    ] = None,
) -> None:
    """Time a model beside PyTorch, from images in host memory to results on the host.

    Example: bev-perception bench --model MODEL --rig 6x1600x900
    """
    from bev_perception.cli.families import family_of
    from bev_perception.seam.requests import BenchRequest

    request = BenchRequest(engine, seconds, bag, [parse_rig(typed) for typed in rig or ()])
    with extras.installed_by(extras.TORCH):
        from bev_perception.benchmark.bench import FIGURES, benchmark
        from bev_perception.benchmark.table import table

        with (
            text_output(json_file, FIGURES, [bag]) as file,
            scratch_folder() as scratch,
        ):
            folder = _find_or_seed(model, scratch / "model")
            report = benchmark(family_of(folder), folder, request, interfaces)
            if json_file:
                json.dump(report, file, indent=2)
    print(table(report))


def _find_or_seed(model: str, target: Path) -> ModelFolder:
    """Return the named folder, or write the seeded model of that name to the target."""
    from bev_perception.cli.families import FAMILIES

    for family in FAMILIES:
        if model in family.seeded_models:
            family.write_seeded(model, target)
            return ModelFolder(target)
    if not model_path(model).exists():
        names = sorted(name for family in FAMILIES for name in family.seeded_models)
        raise PerceptionError(f"{model} is neither a folder nor one of {', '.join(names)}")
    return ModelFolder(model)
