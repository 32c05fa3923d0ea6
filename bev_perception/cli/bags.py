"""The commands that replay a bag, and that make bags of nuScenes."""

import logging
from contextlib import ExitStack, closing
from enum import Enum
from pathlib import Path
from typing import Annotated

from tqdm import tqdm
from typer import Argument, Option

from bev_perception.atomic import require_unused
from bev_perception.bevdet.config import read_config
from bev_perception.bevdet.settings import SCORE_THRESHOLD
from bev_perception.cli.options import Engine, Model, Params, StartOffset, detector_settings
from bev_perception.cli.output import file_output, require_apart, text_output
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.errors import PerceptionError

logger = logging.getLogger(__name__)


class Storage(str, Enum):
    MCAP = "mcap"
    SQLITE3 = "sqlite3"


def replay(
    bag: Annotated[Path, Argument(help="A rosbag2 folder, or an .mcap, .db3 or .bag file.")],
    model: Model = None,
    engine: Engine = None,
    params: Params = None,
    score_threshold: Annotated[float | None, Option(show_default=str(SCORE_THRESHOLD))] = None,
    start_offset: StartOffset = 0,
    jsonl: Annotated[Path | None, Option(help="For the boxes.", show_default="stdout")] = None,
    out: Annotated[Path | None, Option(help="A new bag folder for the boxes.")] = None,
    video: Annotated[Path | None, Option(help="An .mp4 file to draw them in.")] = None,
) -> None:
    """Detect boxes in every frame of a bag. Options override the parameter file."""
    from bev_perception.bags.jsonl import json_line
    from bev_perception.bags.reader import Bag
    from bev_perception.bags.replay import Replay
    from bev_perception.bags.results import result_bag
    from bev_perception.drawing.picture import picture
    from bev_perception.drawing.video import video_writer

    settings = detector_settings(
        params, model=model, engine=engine, score_threshold=score_threshold
    )
    folder = ModelFolder(settings.model)
    inputs, radius = [bag, folder.path, params], read_config(folder).grid.radius
    require_apart(jsonl, out, video)
    with ExitStack() as stack:
        lines = (
            stack.enter_context(text_output(jsonl, inputs)) if jsonl or not (video or out) else None
        )
        if out:
            require_unused(out.expanduser())
            record = stack.enter_context(result_bag(out.expanduser()))
        results = Replay(stack.enter_context(Bag(bag, start_offset)), settings)
        if video:
            draft = stack.enter_context(file_output(video, inputs))
            append = stack.enter_context(video_writer(draft, results.rate))
        for result in tqdm(
            stack.enter_context(closing(iter(results))), total=len(results), unit="frame"
        ):
            if lines:
                lines.write(json_line(result.detections))
            if out:
                record(result)
            if video:
                append(picture(result.frame, list(result.in_base), [], radius))


def convert(
    root: Annotated[Path, Argument(help="The nuScenes folder, with samples/ and v1.0-*/ in it.")],
    output: Annotated[Path, Option("--output", "-o", help="The folder for the scenes' bags.")],
    version: Annotated[
        str | None, Option(help="Such as v1.0-mini.", show_default="the only one")
    ] = None,
    scenes: Annotated[str | None, Option(help="Names, between commas.", show_default="all")] = None,
    storage: Annotated[
        Storage, Option(help="Humble plays only sqlite3 out of the box.")
    ] = Storage.MCAP,
) -> None:
    """Turn nuScenes into a bag for each scene. Repeat it to resume."""
    from bev_perception.bags.writer import write_bag
    from bev_perception.nuscenes.convert import Release

    wanted, failed = (scenes or "").replace(",", " ").split(), []
    try:
        release = Release(root.expanduser(), version, wanted)
    except KeyError as error:
        raise PerceptionError(
            f"the tables in {root} do not fit together: {error} is unknown"
        ) from error
    for scene in tqdm(release.scenes, unit="scene"):
        if (bag := output.expanduser() / scene).exists():
            logger.info("Keeping %s, which exists", bag)
            continue
        try:
            messages, absent = release.messages(scene)
            write_bag(bag, messages, storage.name)
        except (PerceptionError, KeyError) as error:
            logger.warning("%s failed: %s", scene, error)
            failed.append(scene)
        else:
            if absent:
                logger.warning("%s lacks %d images of sweeps/: using the rest", scene, absent)
    if failed:
        raise PerceptionError(f"{len(failed)} of {len(release.scenes)} scenes were not converted")
