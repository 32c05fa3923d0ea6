"""The commands that simulate a drive."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tqdm import tqdm
from typer import Option

from bev_perception.atomic import require_unused
from bev_perception.bevdet.config import read_config
from bev_perception.cli.options import Engine, Model, file_settings, given
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.output_files import file_output, text_output
from bev_perception.simulation.driving.settings import DriveSettings
from bev_perception.validation import validated

if TYPE_CHECKING:
    from bev_perception.messages.sensors import Entry

_DEFAULT = DriveSettings()


def simulate(
    output: Annotated[Path, Option("--output", "-o", help="The bag folder to make.")],
    seed: int = _DEFAULT.seed,
    seconds: float = _DEFAULT.seconds,
    rate: Annotated[float, Option(help="Sets of images a second.")] = _DEFAULT.rate,
    cameras: Annotated[int, Option(help="Evenly spaced round the vehicle.")] = _DEFAULT.cameras,
    width: int = _DEFAULT.width,
    height: int = _DEFAULT.height,
    field_of_view: Annotated[
        float, Option(help="Horizontal, in degrees.")
    ] = _DEFAULT.field_of_view,
    camera_height: Annotated[float, Option(help="In metres.")] = _DEFAULT.camera_height,
    fisheye: Annotated[bool, Option(help="Use equidistant lenses, of up to 220°.")] = False,
    distortion: Annotated[float, Option(help="The lens's k1.")] = _DEFAULT.distortion,
    pitch: Annotated[
        list[float] | None, Option(help="Degrees down. Give it once, or once for each camera.")
    ] = None,
    roll: Annotated[
        list[float] | None, Option(help="Degrees of roll. Give it once, or once for each camera.")
    ] = None,
    rig: Annotated[str, Option(help="A bag whose cameras replace those described above.")] = "",
    pitch_error: Annotated[
        float, Option(help="Degrees by which the cameras look farther down than TF says.")
    ] = 0,
    body_pitch: Annotated[float, Option(help="Degrees by which the nose is always lowered.")] = 0,
    sway: Annotated[
        float, Option(help="Degrees that the body tilts for each m/s² of braking and turning.")
    ] = 0,
    speed: Annotated[float | None, Option(help="In m/s.", show_default="changing")] = None,
    turn_radius: Annotated[float | None, Option(help="In metres.", show_default="winding")] = None,
) -> None:
    """Write a simulated drive as a bag, with images, CameraInfo, TF and ground truth."""
    options = {name: value for name, value in locals().items() if name != "output"}
    settings = validated(DriveSettings, given(**options), "options")
    require_unused(output.expanduser())
    from bev_perception.bags.writer import write_bag

    write_bag(output.expanduser(), _messages(settings))


def demo(
    seed: int = _DEFAULT.seed,
    model: Model = "demo",
    engine: Engine = None,
    out: Annotated[Path, Option(help="For the bag, boxes, scores and video.")] = Path("bev_demo"),
) -> None:
    """Simulate a drive, detect in it, score the boxes and draw them."""
    from bev_perception.drawing.video import VIDEO, video_writer
    from bev_perception.evaluation.boxes.evaluation import Evaluation
    from bev_perception.evaluation.boxes.scorer import BagJob, score_bag
    from bev_perception.evaluation.boxes.summary import summary
    from bev_perception.evaluation.report import require_report_replaceable, write_report
    from bev_perception.replay.loop import Result
    from bev_perception.results.boxes.picture import picture
    from bev_perception.results.jsonl import RESULTS, json_line
    from bev_perception.simulation.driving.demo_bag import is_demo_bag, write_demo_bag

    settings, out = file_settings(None, model=model, engine=engine), out.expanduser()
    drive, config = (
        validated(DriveSettings, {"seed": seed}, "options"),
        read_config(ModelFolder(settings.model)),
    )
    if not is_demo_bag(out / "drive"):
        require_unused(out)
    require_report_replaceable(out)

    with (
        text_output(out / "detections.jsonl", RESULTS) as lines,
        file_output(out / "demo.mp4", VIDEO) as draft,
        video_writer(draft, drive.rate) as append,
    ):
        # Not sooner: if an output above is refused, the earlier demo must stay whole.
        write_demo_bag(out / "drive", drive, _messages(drive))

        def show(result: Result) -> None:
            lines.write(json_line(result.detections))
            confident = [box for box in result.in_base if box.score > settings.score_threshold]
            append(picture(result.frame, confident, list(result.truth or []), config.grid.radius))

        card = score_bag(BagJob(out / "drive", settings), show)
    print(f"{summary(write_report(Evaluation([card]), out))}\nWatch {out / 'demo.mp4'}")


def _messages(settings: DriveSettings) -> "Iterator[Entry]":
    from bev_perception.simulation.driving.drive import Drive

    yield from chain.from_iterable(tqdm(Drive(settings), "Simulating", unit="frame"))
