"""Evaluates a model of any family on recordings, in this process or on a Ray cluster."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from bev_perception import extras
from bev_perception.evaluation.fleet import Runner, ThisProcess, score_fleet
from bev_perception.evaluation.job import Job
from bev_perception.seam.scorer import Report


def score_recordings(
    jobs: Sequence[Job], folder: Path, ray_address: str | None
) -> tuple[Report | None, dict[str, str]]:
    """Return the report on jobs that share their settings, and why each failed one did."""
    settings = jobs[0].settings
    scorer = jobs[0].family.scorer(settings)
    scorer.prepare_report([job.path for job in jobs])
    runner: Runner = ThisProcess()
    if ray_address:
        with extras.installed_by(extras.RAY):
            from bev_perception.evaluation.ray_runner import RayCluster
        runner = RayCluster(ray_address, settings.engine)
    with closing(runner):
        cards, failures = score_fleet(jobs, folder / "finished", runner)
    return scorer.report(cards, folder), failures
