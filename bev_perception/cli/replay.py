"""The command that runs a model over a recording."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bev_perception.cli.options import Engine, Model, Params, StartOffset


def replay(
    bag: Annotated[
        Path,
        Argument(help="A rosbag2 folder, an .mcap, .db3 or .bag file, or for poses a BOP folder."),
    ],
    model: Model = None,
    engine: Engine = None,
    params: Params = None,
    score_threshold: Annotated[
        float | None,
        Option(help="Keep only results that score above this.", show_default="the node's"),
    ] = None,
    start_offset: StartOffset = 0,
    jsonl: Annotated[
        Path | None,
        Option(help="Write the results to this JSON Lines file.", show_default="standard output"),
    ] = None,
    out: Annotated[
        Path | None, Option(help="Write the node's topics to this new bag folder.")
    ] = None,
    video: Annotated[Path | None, Option(help="Draw the results in this .mp4 file.")] = None,
) -> None:
    """Run a model on every frame of a bag.

    Example: bev-perception replay BAG --model MODEL --jsonl results.jsonl
    """
    from bev_perception.cli.families import model_settings
    from bev_perception.replay.writing import Targets, write_results

    family, settings = model_settings(params, model, engine=engine, score_threshold=score_threshold)
    targets = Targets(jsonl, out, video)
    write_results(family, settings, bag, start_offset, targets, inputs=[bag, params])
