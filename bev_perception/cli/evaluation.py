"""The command that scores a model on bags, or one file of results on another."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from bev_perception import extras
from bev_perception.bevdet.config import read_config
from bev_perception.bevdet.settings import TRUTH_NAMESPACE
from bev_perception.cli.options import (
    Engine,
    Model,
    Params,
    StartOffset,
    TruthNamespace,
    detector_settings,
)
from bev_perception.cli.output import require_replaceable
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.errors import PerceptionError

REGRESSED = 3
"""An exit status."""


def evaluate(
    out: Annotated[Path, Option(help="The folder for metrics.json and report.html.")],
    bags: Annotated[list[Path] | None, Argument(help="Bags that hold ground truth.")] = None,
    model: Model = None,
    engine: Engine = None,
    params: Params = None,
    truth_namespace: TruthNamespace = TRUTH_NAMESPACE,
    start_offset: StartOffset = 0,
    ray_address: Annotated[str | None, Option(help="A Ray cluster's HOST:PORT, or auto.")] = None,
    truth: Annotated[Path | None, Option(help="Ground truth as JSON Lines, without bags.")] = None,
    detections: Annotated[Path | None, Option(help="Results as JSON Lines, without bags.")] = None,
    baseline: Annotated[
        Path | None, Option(help="An earlier metrics.json to compare with.")
    ] = None,
    tolerance: Annotated[float, Option(min=0, help="By which a metric may be worse.")] = 0.01,
) -> None:
    """Score with the nuScenes metrics, and write a report. Repeat it to resume."""
    from bev_perception.evaluation.bags import BagJob
    from bev_perception.evaluation.evaluation import Evaluation
    from bev_perception.evaluation.files import score_files
    from bev_perception.evaluation.fleet import Runner, in_this_process, score_fleet
    from bev_perception.evaluation.gate import read_baseline, regressions
    from bev_perception.evaluation.report import METRICS_FILE, REPORT_FILE, write_report
    from bev_perception.evaluation.summary import summary
    from bev_perception.nuscenes.submission import SUBMISSION_FILE, write_submission

    out, earlier = out.expanduser(), read_baseline(baseline) if baseline else None
    for name in (METRICS_FILE, REPORT_FILE, SUBMISSION_FILE):
        require_replaceable(out / name, [truth, detections, baseline, params])
    if truth and detections and not bags:
        classes = list(read_config(ModelFolder(model)).classes) if model else None
        evaluation = Evaluation([score_files(truth, detections, classes)], every_class=not model)
    elif bags and not (truth or detections):
        settings = detector_settings(params, model=model, engine=engine)
        settings = settings.model_copy(update={"model": ModelFolder(settings.model).portable_name})
        run: Runner = in_this_process
        if ray_address:
            with extras.installed_by(extras.RAY):
                from bev_perception.evaluation.ray_runner import on_ray
            run = partial(on_ray, ray_address)
        jobs = [
            BagJob(b.expanduser().absolute(), settings, truth_namespace, start_offset) for b in bags
        ]
        cards, failures = score_fleet(jobs, out / "finished", run)
        if samples := {token: boxes for c in cards for token, boxes in c.facts.submission.items()}:
            write_submission(out / SUBMISSION_FILE, samples)
            print(f"Wrote {out / SUBMISSION_FILE} with {len(samples)} samples")
            if not failures and not any(len(card.truth) for card in cards):
                return  # The test split has no annotations.
        evaluation = Evaluation(cards, failures)
    else:
        raise PerceptionError("give either bags and --model, or --truth and --detections")

    metrics = write_report(evaluation, out)
    print(f"{summary(metrics)}\nOpen {out / REPORT_FILE}")
    if failed := metrics["failed_inputs"]:
        raise PerceptionError(f"{len(failed)} of the bags failed: repeat this to try only those")
    if earlier and (worse := list(regressions(metrics, earlier, tolerance))):
        print(f"Worse than {baseline}: {'; '.join(worse)}", file=sys.stderr)
        raise Exit(REGRESSED)
