"""The command that shows the whole package at work on a simulated drive."""

from pathlib import Path
from typing import Annotated

from typer import Option

from bev_perception.atomic import require_unused
from bev_perception.cli.options import Engine, Model
from bev_perception.cli.simulate import DEFAULT_DRIVE, Seed, simulate_messages
from bev_perception.output_files import file_output, text_output
from bev_perception.simulation.driving.settings import DriveSettings
from bev_perception.validation import validated


def demo(
    seed: Seed = DEFAULT_DRIVE.seed,
    model: Model = "demo",
    engine: Engine = None,
    out: Annotated[
        Path, Option(help="Write the bag, the boxes, the scores and the video to this folder.")
    ] = Path("bev_demo"),
) -> None:
    """Simulate a drive, detect in it, score the boxes and draw them.

    Example: bev-perception demo
    """
    from bev_perception.bevdet.config import read_config
    from bev_perception.bevdet.family import BevDetFamily
    from bev_perception.drawing.video import VIDEO, video_writer
    from bev_perception.engines.model_folder import ModelFolder
    from bev_perception.evaluation.job import Job
    from bev_perception.evaluation.report import require_report_replaceable, write_report
    from bev_perception.results.boxes.detections import Detections
    from bev_perception.results.boxes.outputs import BoxOutputs, BoxResult
    from bev_perception.results.boxes.picture import picture
    from bev_perception.results.jsonl import results_file
    from bev_perception.ros.parameter_file import read_settings
    from bev_perception.simulation.driving.demo_bag import is_demo_bag, write_demo_bag

    family = BevDetFamily()
    settings = read_settings(family, None, model=model, engine=engine)
    drive = validated(DriveSettings, {"seed": seed}, "options")
    radius = read_config(ModelFolder(settings.model)).grid.radius
    outputs = BoxOutputs(radius)
    out = out.expanduser()
    bag = out / "drive"
    video = out / "demo.mp4"
    if not is_demo_bag(bag):
        require_unused(out)
    require_report_replaceable(out)
    with (
        text_output(out / "detections.jsonl", results_file(family.json_key)) as lines,
        file_output(video, VIDEO) as draft,
        video_writer(draft, drive.rate) as append_picture,
    ):
        # Not sooner: if an output above is refused, the earlier demo must stay whole.
        write_demo_bag(bag, drive, simulate_messages(drive))

        def show(result: BoxResult, labels: Detections | None) -> None:
            lines.write(outputs.json_line(result))
            confident = [box for box in result.in_base if box.score > settings.score_threshold]
            append_picture(picture(result.frame, confident, list(labels or []), radius))

        card = Job(family, settings, bag).score(show)
    report = family.scorer(settings).report([card], out)
    assert report
    print(write_report(report, {}, out))
    print(f"Watch {video}")
