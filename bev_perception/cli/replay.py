"""The command that runs a model over a recording."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from tqdm import tqdm
from typer import Argument, Option

from bev_perception.arrays import Array
from bev_perception.atomic import require_unused
from bev_perception.bevdet.config import read_config
from bev_perception.bevdet.settings import BevDetSettings
from bev_perception.cli.options import Engine, Model, Params, StartOffset, model_settings
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.instances.settings import InstanceSettings
from bev_perception.output_files import file_output, require_apart, text_output
from bev_perception.pvn3d.settings import PoseSettings

if TYPE_CHECKING:
    from bev_perception.messages.sensors import Entry


class _Run(NamedTuple):
    """A model's results, and how each output is made of one."""

    results: Iterator[Any]
    expected: int
    rate: float
    line: Callable[[Any], str]
    messages: "Callable[[Any], Iterator[Entry]]"
    picture: Callable[[Any], Array | None]


def replay(
    bag: Annotated[
        Path,
        Argument(help="A rosbag2 folder, an .mcap, .db3 or .bag file, or for poses a BOP folder."),
    ],
    model: Model = None,
    engine: Engine = None,
    params: Params = None,
    score_threshold: Annotated[float | None, Option(show_default="the node's")] = None,
    start_offset: StartOffset = 0,
    jsonl: Annotated[Path | None, Option(help="For the results.", show_default="stdout")] = None,
    out: Annotated[Path | None, Option(help="A new bag folder for the results.")] = None,
    video: Annotated[Path | None, Option(help="An .mp4 file to draw them in.")] = None,
) -> None:
    """Run a model on every frame of a bag. Options override the parameter file."""
    from bev_perception.bags.writer import bag_writer
    from bev_perception.results.jsonl import RESULTS

    settings = model_settings(params, model=model, engine=engine, score_threshold=score_threshold)
    inputs = [bag, params]
    require_apart(jsonl, out, video)
    with ExitStack() as stack:
        lines = None
        if jsonl or not (video or out):
            lines = stack.enter_context(text_output(jsonl, RESULTS, inputs))
        if out:
            require_unused(out.expanduser())
            record = stack.enter_context(bag_writer(out.expanduser()))
        if video:
            from bev_perception.drawing.video import VIDEO, video_writer

            draft = stack.enter_context(file_output(video, VIDEO, inputs))
        match settings:
            case BevDetSettings():
                run = _boxes(stack, bag, start_offset, settings)
            case PoseSettings():
                run = _poses(stack, bag, start_offset, settings)
            case InstanceSettings():
                run = _instances(stack, bag, start_offset, settings)
        if video:
            append = stack.enter_context(video_writer(draft, run.rate))
        for result in tqdm(run.results, total=run.expected, unit="frame"):
            if lines:
                lines.write(run.line(result))
            for entry in run.messages(result) if out else ():
                record(*entry)
            if video and (picture := run.picture(result)) is not None:
                append(picture)


def _boxes(stack: ExitStack, path: Path, start_offset: float, settings: BevDetSettings) -> _Run:
    from bev_perception.bags.reader import Bag
    from bev_perception.replay.loop import Replay
    from bev_perception.replay.results import box_entries
    from bev_perception.results.boxes.picture import picture
    from bev_perception.results.jsonl import json_line

    radius = read_config(ModelFolder(settings.model)).grid.radius
    results = Replay(stack.enter_context(Bag(path, start_offset)), settings)
    return _Run(
        stack.enter_context(closing(iter(results))),
        len(results),
        results.rate,
        lambda result: json_line(result.detections),
        box_entries,
        lambda result: picture(result.frame, list(result.in_base), [], radius),
    )


def _poses(stack: ExitStack, path: Path, start_offset: float, settings: PoseSettings) -> _Run:
    from bev_perception.replay.pose_replay import open_recording, replayed
    from bev_perception.replay.results import pose_entries
    from bev_perception.results.jsonl import pose_line
    from bev_perception.results.poses.picture import pose_picture

    recording = stack.enter_context(open_recording(path, settings, start_offset))
    return _Run(
        (outcome for outcome, _ in stack.enter_context(closing(replayed(recording, settings)))),
        recording.expected,
        recording.rate,
        lambda outcome: pose_line(outcome.poses),
        lambda outcome: pose_entries(outcome.poses, settings),
        lambda outcome: pose_picture(outcome.frame, outcome.poses.poses),
    )


def _instances(
    stack: ExitStack, path: Path, start_offset: float, settings: InstanceSettings
) -> _Run:
    from bev_perception.bags.reader import Bag
    from bev_perception.recordings.images import image_topics, replayed
    from bev_perception.replay.results import instance_entries
    from bev_perception.results.instances.overlay import CameraMosaic
    from bev_perception.results.jsonl import instances_line

    bag = stack.enter_context(Bag(path, start_offset))
    topics = image_topics(bag, settings)
    counts = [bag.count(topic) for topic in topics]
    pacer = max(range(len(topics)), key=lambda camera: (counts[camera], camera))
    wall = CameraMosaic(len(topics), pacer)
    return _Run(
        stack.enter_context(closing(replayed(bag, topics, settings))),
        sum(counts),
        bag.rate(topics[pacer]),
        lambda outcome: instances_line(outcome, topics[outcome.frame.camera]),
        lambda outcome: instance_entries(outcome, topics),
        lambda outcome: wall.show(outcome.frame.camera, outcome.frame.image, outcome.instances),
    )
