"""The command line. Each command imports what it needs, so that help and errors come at once."""

import logging
import signal
import sys

import typer
from tqdm.contrib.logging import logging_redirect_tqdm

from bev_perception.cli import (
    convert,
    deployment,
    doctor,
    evaluation,
    importing,
    models,
    replay,
    simulation,
)
from bev_perception.compute.heap import keep_freed_memory
from bev_perception.errors import PerceptionError

app = typer.Typer(
    help="3D boxes with velocities, 6-DoF poses and 2D instances, from cameras.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.command()(simulation.demo)
app.command("import")(importing.import_checkpoint)
app.command()(importing.keypoints)
app.command()(models.build)
app.command()(deployment.quantize)
app.command()(deployment.export)
app.command()(doctor.doctor)
app.command()(replay.replay)
app.command("eval")(evaluation.evaluate)
app.command()(convert.convert)
app.command()(simulation.simulate)
app.command()(models.train)
app.command()(models.bench)


def main() -> None:
    logger = logging.getLogger("bev_perception")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Unwinding removes half-written output.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    keep_freed_memory()
    try:
        with logging_redirect_tqdm([logger]):
            app(prog_name="bev-perception")
    except (PerceptionError, OSError) as error:
        sys.exit(f"error: {error}")
