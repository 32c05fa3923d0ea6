"""The command that scores a model on recordings, or one file of boxes on another."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from bev_perception.atomic import reserved
from bev_perception.cli.options import Engine, Model, Params, StartOffset, TruthNamespace
from bev_perception.errors import PerceptionError
from bev_perception.messages.kinds import TRUTH_NAMESPACE

if TYPE_CHECKING:
    from bev_perception.seam.scorer import Report

REGRESSED = 3
"""The exit status when the metrics are worse than those of the baseline."""


def evaluate(
    out: Annotated[Path, Option(help="Write metrics.json and report.html to this folder.")],
    bags: Annotated[
        list[Path] | None, Argument(help="Bags with ground truth, or for poses also BOP folders.")
    ] = None,
    model: Model = None,
    engine: Engine = None,
    params: Params = None,
    truth_namespace: TruthNamespace = TRUTH_NAMESPACE,
    start_offset: StartOffset = 0,
    ray_address: Annotated[
        str | None, Option(help="Score the bags on the Ray cluster at this HOST:PORT, or auto.")
    ] = None,
    truth: Annotated[
        Path | None, Option(help="Read true 3D boxes from this JSON Lines file, not from bags.")
    ] = None,
    detections: Annotated[
        Path | None, Option(help="Score the 3D boxes in this JSON Lines file against --truth.")
    ] = None,
    baseline: Annotated[
        Path | None, Option(help="Exit with 3 if the metrics are worse than in this metrics.json.")
    ] = None,
    tolerance: Annotated[
        float, Option(min=0, help="Allow each metric to be worse than --baseline by this much.")
    ] = 0.01,
) -> None:
    """Score a model against ground truth, and write a report. Repeat the command to resume.

    Example: bev-perception eval BAG --model MODEL --out scores
    """
    from bev_perception.cli.families import model_settings
    from bev_perception.engines.model_folder import ModelFolder
    from bev_perception.evaluation.boxes.metrics import WORSE
    from bev_perception.evaluation.driver import score_recordings
    from bev_perception.evaluation.gate import read_baseline, regressions
    from bev_perception.evaluation.job import Job
    from bev_perception.evaluation.repeats import without_repeats
    from bev_perception.evaluation.report import (
        REPORT_FILE,
        require_report_replaceable,
        write_report,
    )

    if bool(bags) == bool(truth or detections) or bool(truth) != bool(detections):
        raise PerceptionError("give either bags and --model, or --truth and --detections")
    out = out.expanduser()
    require_report_replaceable(out, [truth, detections, baseline, params])
    jobs = []
    if bags:
        family, settings = model_settings(params, model, engine=engine)
        # A Ray worker has another working directory.
        settings = settings.model_copy(update={"model": ModelFolder(settings.model).portable_name})
        paths = without_repeats([bag.expanduser().absolute() for bag in bags])
        jobs = [Job(family, settings, path, truth_namespace, start_offset) for path in paths]
    worse = family.scorer(settings).worse if jobs else WORSE
    earlier = read_baseline(baseline, worse) if baseline else None

    report: Report | None
    failures: dict[str, str] = {}
    out.mkdir(parents=True, exist_ok=True)
    with reserved(out):
        if truth and detections:
            report = _score_files(truth, detections, model)
        else:
            report, failures = score_recordings(jobs, out, ray_address)
        if report:
            print(write_report(report, failures, out))
            print(f"Open {out / REPORT_FILE}")
    if failures:
        causes = [] if report else list(failures.values())
        summary = f"{len(failures)} of the bags failed: mend them, and repeat this"
        raise PerceptionError("\n  ".join([summary, *causes]))
    if not earlier:
        return
    if not report:
        raise PerceptionError(f"the bags have no labels, so nothing can be compared to {baseline}")
    if losses := list(regressions(report.metrics, earlier, worse, tolerance)):
        print(f"Worse than {baseline}: {'; '.join(losses)}", file=sys.stderr)
        raise Exit(REGRESSED)


def _score_files(truth: Path, detections: Path, model: str | None) -> "Report":
    """Score 3D boxes from files. A model only chooses the classes."""
    from bev_perception.bevdet.config import read_config
    from bev_perception.engines.model_folder import ModelFolder
    from bev_perception.evaluation.boxes.evaluation import Evaluation
    from bev_perception.evaluation.boxes.files import score_files
    from bev_perception.evaluation.boxes.report import box_report

    classes = list(read_config(ModelFolder(model)).classes) if model else None
    tally = score_files(truth, detections, classes)
    return box_report(Evaluation([tally], every_class=not model))
