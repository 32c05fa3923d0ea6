"""The commands. Each imports what it needs, so that help and errors come at once."""

import json
import logging
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from bev_perception import extras
from bev_perception.bevdet.settings import NODE_NAME, SCORE_THRESHOLD, BevDetSettings
from bev_perception.cli.output import text_output
from bev_perception.engines.engine import EngineName
from bev_perception.errors import PerceptionError
from bev_perception.sensors.settings import MAX_CAMERAS

app = typer.Typer(
    help="Camera-only 3D detection with velocities.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
logger = logging.getLogger("bev_perception")


@app.command("import")
def import_checkpoint(
    checkpoint: Annotated[Path, Argument(help="An official BEVDet .pth file.")],
    output: Annotated[Path, Option("--output", "-o", help="The model folder to make.")],
) -> None:
    """Turn a checkpoint into a model folder."""
    with extras.installed_by(extras.TORCH):
        from bev_perception.networks.bevdet_import import load_official, write_model

        name, network = load_official(checkpoint.expanduser())
        write_model(network, name, output.expanduser())
    logger.info("Imported %s into %s", name, output)


@app.command()
def build(
    model: Annotated[Path, Argument(help="A model folder.")],
    cameras: Annotated[int, Option(min=1, max=MAX_CAMERAS, help="Of the rig to build for.")] = 6,
    engine: EngineName = EngineName.AUTO,
) -> None:
    """Build and check a model's engines and kernels ahead of time."""
    from bev_perception.bevdet.detector import Detector

    Detector.load(model, cameras, engine)
    logger.info("%s passed its self-check", model)


@app.command()
def replay(
    bag: Annotated[Path, Argument(help="A rosbag2 folder, in MCAP or sqlite3.")],
    model: Annotated[str | None, Option(help="A model folder.")] = None,
    engine: Annotated[EngineName | None, Option(show_default="auto")] = None,
    params: Annotated[Path | None, Option(help="The node's parameter file.")] = None,
    score_threshold: Annotated[float | None, Option(show_default=str(SCORE_THRESHOLD))] = None,
    jsonl: Annotated[Path | None, Option(help="For the boxes.", show_default="stdout")] = None,
) -> None:
    """Detect boxes in every frame of a bag. Options override the parameter file."""
    from contextlib import closing

    from tqdm import tqdm
    from tqdm.contrib.logging import logging_redirect_tqdm

    from bev_perception.bags.jsonl import json_line
    from bev_perception.bags.reader import Bag
    from bev_perception.bags.replay import Replay
    from bev_perception.engines.model_folder import ModelFolder
    from bev_perception.parameter_file import read_parameters
    from bev_perception.validation import validated

    options = {"model": model, "engine": engine, "score_threshold": score_threshold}
    values = read_parameters(params, NODE_NAME) if params else {}
    values |= {name: value for name, value in options.items() if value is not None}
    settings = validated(BevDetSettings, values, params or "replay")
    if not settings.model:
        raise PerceptionError("give --model, the folder that `bev-perception import` made")
    inputs = [bag, ModelFolder(settings.model).path, params]
    with (
        closing(Bag(bag)) as opened,
        text_output(jsonl, inputs) as output,
        logging_redirect_tqdm([logger]),
    ):
        for detections in tqdm(Replay(opened, settings), unit="frame"):
            output.write(json_line(detections))


@app.command()
def bench(
    model: Annotated[Path | None, Option(show_default="bevdet-r50-4d-depth, seeded")] = None,
    bag: Annotated[Path | None, Option(help="Of images.", show_default="six made JPEGs")] = None,
    engine: EngineName = EngineName.AUTO,
    seconds: Annotated[float, Option(min=0, help="To spend timing each case.")] = 3,
    json_file: Annotated[Path | None, Option("--json", help="For all the figures.")] = None,
) -> None:
    """Time the detector beside plain PyTorch, from images in host memory to boxes on the host."""
    with extras.installed_by(extras.TORCH):
        from bev_perception.benchmark.bench import benchmark, table

    with text_output(json_file, [model, bag]) as output:
        report = benchmark(model, bag, engine, seconds)
        if json_file:
            json.dump(report, output, indent=2)
    print(table(report))


def main() -> None:
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    # Unwinding removes half-written output.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="bev-perception")
    except (PerceptionError, OSError) as error:
        sys.exit(f"error: {error}")
