"""The command that scores a model on bags, or one file of results on another."""

import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from bev_perception import extras
from bev_perception.bevdet.config import read_config
from bev_perception.bevdet.settings import BevDetSettings
from bev_perception.cli.options import (
    Engine,
    Model,
    Params,
    StartOffset,
    TruthNamespace,
    model_settings,
)
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.errors import PerceptionError
from bev_perception.instances.settings import InstanceSettings
from bev_perception.messages.kinds import TRUTH_NAMESPACE
from bev_perception.pvn3d.settings import PoseSettings

if TYPE_CHECKING:
    from bev_perception.evaluation.boxes.evaluation import Evaluation

REGRESSED = 3
"""An exit status."""


def evaluate(
    out: Annotated[Path, Option(help="The folder for metrics.json and report.html.")],
    bags: Annotated[
        list[Path] | None, Argument(help="Bags with ground truth, or for poses BOP folders.")
    ] = None,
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
    """Score boxes as nuScenes does, or poses by ADD, and write a report."""
    from bev_perception.evaluation.boxes import metrics as box_metrics
    from bev_perception.evaluation.gate import read_baseline, regressions
    from bev_perception.evaluation.poses import scores as pose_scores
    from bev_perception.evaluation.report import REPORT_FILE, require_report_replaceable

    if bool(bags) == bool(truth or detections) or bool(truth) != bool(detections):
        raise PerceptionError("give either bags and --model, or --truth and --detections")
    out, settings = (
        out.expanduser(),
        model_settings(params, model=model, engine=engine) if bags else None,
    )
    if isinstance(settings, InstanceSettings):
        raise PerceptionError("2D models have no metrics here: score what `replay --jsonl` writes")
    worse = pose_scores.WORSE if isinstance(settings, PoseSettings) else box_metrics.WORSE
    earlier = read_baseline(baseline, worse) if baseline else None
    require_report_replaceable(out, [truth, detections, baseline, params])

    if bags and isinstance(settings, PoseSettings):
        from bev_perception.evaluation.poses.scorer import evaluate_poses, pose_summary

        if ray_address:
            raise PerceptionError("pose models are scored in this process: leave out --ray-address")
        metrics = evaluate_poses(bags, settings, out, truth_namespace, start_offset)
        print(pose_summary(metrics))
    else:
        from bev_perception.evaluation.boxes.summary import summary
        from bev_perception.evaluation.report import write_report

        evaluation: Evaluation | None
        if bags and isinstance(settings, BevDetSettings):
            evaluation = _of_bags(bags, settings, out, truth_namespace, start_offset, ray_address)
        else:
            evaluation = _of_files(truth, detections, model) if truth and detections else None
        if not evaluation:
            return
        metrics = write_report(evaluation, out)
        print(summary(metrics))
    print(f"Open {out / REPORT_FILE}")
    if failed := metrics["failed_inputs"]:
        raise PerceptionError(f"{len(failed)} of the bags failed: mend them, and repeat this")
    if earlier and (losses := list(regressions(metrics, earlier, worse, tolerance))):
        print(f"Worse than {baseline}: {'; '.join(losses)}", file=sys.stderr)
        raise Exit(REGRESSED)


def _of_files(truth: Path, detections: Path, model: str | None) -> "Evaluation":
    from bev_perception.evaluation.boxes.evaluation import Evaluation
    from bev_perception.evaluation.boxes.files import score_files

    classes = list(read_config(ModelFolder(model)).classes) if model else None
    return Evaluation([score_files(truth, detections, classes)], every_class=not model)


def _of_bags(
    bags: list[Path],
    settings: BevDetSettings,
    out: Path,
    truth_namespace: str,
    start_offset: float,
    ray_address: str | None,
) -> "Evaluation | None":
    """None for nuScenes' test split, which has no annotations."""
    from bev_perception.datasets.nuscenes.submission import SUBMISSION_FILE, write_submission
    from bev_perception.evaluation.boxes.evaluation import Evaluation
    from bev_perception.evaluation.boxes.scorer import BagJob
    from bev_perception.evaluation.fleet import Runner, ThisProcess, score_fleet

    settings = settings.model_copy(update={"model": ModelFolder(settings.model).portable_name})
    runner: Runner = ThisProcess()
    if ray_address:
        with extras.installed_by(extras.RAY):
            from bev_perception.evaluation.ray_runner import RayCluster
        runner = RayCluster(ray_address, settings.engine)
    jobs = [
        BagJob(b.expanduser().absolute(), settings, truth_namespace, start_offset) for b in bags
    ]
    with closing(runner):
        cards, failures = score_fleet(jobs, out / "finished", runner)
    if samples := {token: boxes for c in cards for token, boxes in c.facts.submission.items()}:
        write_submission(out / SUBMISSION_FILE, samples)
        print(f"Wrote {out / SUBMISSION_FILE} with {len(samples)} samples")
        if not failures and not any(len(card.truth) for card in cards):
            return None
    return Evaluation(cards, failures)
