"""The commands that run a model over bags."""

import json
from collections import deque
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from tqdm import tqdm
from typer import Argument, Option

from bev_perception.bevdet.config import read_config
from bev_perception.bevdet.settings import SCORE_THRESHOLD, TRUTH_NAMESPACE
from bev_perception.cli.options import Engine, Model, Params, TruthNamespace, detector_settings
from bev_perception.cli.output import file_output, text_output
from bev_perception.engines.model_folder import ModelFolder


def replay(
    bag: Annotated[Path, Argument(help="A rosbag2 folder, in MCAP or sqlite3.")],
    model: Model = None,
    engine: Engine = None,
    params: Params = None,
    score_threshold: Annotated[float | None, Option(show_default=str(SCORE_THRESHOLD))] = None,
    jsonl: Annotated[Path | None, Option(help="For the boxes.", show_default="stdout")] = None,
    video: Annotated[Path | None, Option(help="An .mp4 file to draw them in.")] = None,
) -> None:
    """Detect boxes in every frame of a bag. Options override the parameter file."""
    from bev_perception.bags.jsonl import json_line
    from bev_perception.bags.reader import Bag
    from bev_perception.bags.replay import Replay
    from bev_perception.drawing.picture import picture
    from bev_perception.drawing.video import video_writer

    settings = detector_settings(
        params, model=model, engine=engine, score_threshold=score_threshold
    )
    folder = ModelFolder(settings.model)
    inputs, radius = [bag, folder.path, params], read_config(folder).grid.radius
    with ExitStack() as stack:
        lines = stack.enter_context(text_output(jsonl, inputs)) if jsonl or not video else None
        results = Replay(stack.enter_context(Bag(bag)), settings)
        if video:
            draft = stack.enter_context(file_output(video, inputs))
            append = stack.enter_context(video_writer(draft, results.rate))
        for frame, in_base, detections, _ in tqdm(results, unit="frame"):
            if lines:
                lines.write(json_line(detections))
            if video:
                append(picture(frame, list(in_base), [], radius))


def evaluate(
    bags: Annotated[list[Path], Argument(help="Bags that hold ground truth.")],
    out: Annotated[Path, Option(help="The folder for metrics.json.")],
    model: Model = None,
    engine: Engine = None,
    params: Params = None,
    truth_namespace: TruthNamespace = TRUTH_NAMESPACE,
) -> None:
    """Score a model on bags with the nuScenes metrics."""
    from bev_perception.evaluation.bags import scored_replay
    from bev_perception.evaluation.scorecard import Scorecard, summary

    settings = detector_settings(params, model=model, engine=engine)
    scorecard = Scorecard(read_config(ModelFolder(settings.model)))
    with text_output(out / "metrics.json") as file:
        for bag in bags:
            deque(scored_replay(bag, settings, scorecard, truth_namespace), maxlen=0)
        metrics = scorecard.metrics()
        json.dump(metrics, file, indent=2)
    print(summary(metrics))
