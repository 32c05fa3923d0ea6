"""The command line. Each command imports what it needs, so that help and errors come at once."""

import logging
import signal
import sys
from importlib.metadata import version
from typing import Annotated

import typer
from tqdm.contrib.logging import logging_redirect_tqdm

from bev_perception.cli.bench import bench
from bev_perception.cli.build import build
from bev_perception.cli.convert import convert
from bev_perception.cli.demo import demo
from bev_perception.cli.doctor import doctor
from bev_perception.cli.evaluate import evaluate
from bev_perception.cli.export import export
from bev_perception.cli.importing import import_checkpoint, keypoints
from bev_perception.cli.quantize import quantize
from bev_perception.cli.replay import replay
from bev_perception.cli.simulate import simulate
from bev_perception.cli.train import train
from bev_perception.compute.heap import keep_freed_memory
from bev_perception.errors import PerceptionError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(demo)
app.command("import")(import_checkpoint)
app.command()(keypoints)
app.command()(build)
app.command()(quantize)
app.command()(export)
app.command()(doctor)
app.command()(replay)
app.command("eval")(evaluate)
app.command()(convert)
app.command()(simulate)
app.command()(train)
app.command()(bench)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"bev-perception {version('bev_perception')}")
        raise typer.Exit


@app.callback()
def _common_options(
    _: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version and exit."
        ),
    ] = False,
) -> None:
    """Find 3D boxes with velocities, 6-DoF poses and 2D instances in the images of cameras."""


def main() -> None:
    """Run a command, and show an error that the user can mend as one message."""
    logger = logging.getLogger("bev_perception")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Exiting by an exception unwinds the stack, which removes half-written output.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) != signal.SIG_IGN:  # As it is under nohup.
            signal.signal(ending, lambda number, _: sys.exit(128 + number))
    keep_freed_memory()
    try:
        with logging_redirect_tqdm([logger]):
            app(prog_name="bev-perception")
    except (PerceptionError, OSError) as error:
        sys.exit(f"error: {error}")
