"""Scores many recordings. Each finished one is kept, and one that fails costs no other."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

from bev_perception.engines.model_folder import ModelFolder
from bev_perception.errors import GpuError, PerceptionError
from bev_perception.evaluation.job import Job
from bev_perception.evaluation.store import ScorecardStore
from bev_perception.seam.scorer import Scorecard

logger = logging.getLogger(__name__)
Outcome = Scorecard | str
"""A job's scorecard, or why it failed."""


def attempt(job: Job) -> Outcome:
    """Score a job, and raise only a failure that every later job would meet too."""
    try:
        return job.score()
    except GpuError:
        raise
    except (PerceptionError, OSError) as error:
        return str(error)
    except Exception as error:
        logger.exception("%s failed", job.path)
        return repr(error)


class Runner(Protocol):
    """The place where jobs are scored."""

    def runtime(self, job: Job, cameras: int) -> dict[str, str]:
        """Describe what a job with that many cameras would now be scored on."""

    def score(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Outcome]]:
        """Yield each job with its outcome, in any order."""

    def close(self) -> None: ...


class ThisProcess:
    """The runner that scores one job after another."""

    def runtime(self, job: Job, cameras: int) -> dict[str, str]:
        return job.runtime(cameras)

    def score(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Outcome]]:
        return ((job, attempt(job)) for job in jobs)

    def close(self) -> None:
        pass


def score_fleet(
    jobs: Sequence[Job], folder: Path, runner: Runner
) -> tuple[list[Scorecard], dict[str, str]]:
    """Return the scorecards in the order of the jobs, and why each other recording failed.

    The jobs must share their settings. Finished scorecards are kept in the folder.
    """
    store = ScorecardStore(folder, ModelFolder(jobs[0].settings.model).path)
    distinct = list(dict.fromkeys(jobs))
    outcomes = _resume(distinct, store, runner)
    if outcomes:
        logger.info("Resuming: %d of %d bags were finished before", len(outcomes), len(distinct))
    for job, outcome in runner.score([job for job in distinct if job not in outcomes]):
        outcomes[job] = outcome
        if isinstance(outcome, Scorecard):
            store.save(job, outcome)
        if len(distinct) > 1:
            verdict = "is scored" if isinstance(outcome, Scorecard) else "failed"
            logger.info("[%d/%d] %s %s", len(outcomes), len(distinct), job.path, verdict)

    cards = []
    failures = {}
    for job in distinct:
        outcome = outcomes[job]
        if isinstance(outcome, Scorecard):
            cards.append(outcome)
        else:
            failures[str(job.path)] = outcome
    if not cards:
        raise PerceptionError("\n".join(dict.fromkeys(failures.values())))
    return cards, failures


def _resume(jobs: Sequence[Job], store: ScorecardStore, runner: Runner) -> dict[Job, Outcome]:
    """Return the stored scorecards that come from the engine, device and libraries of today."""
    valid: dict[Job, Outcome] = {}
    runtimes: dict[int, dict[str, str]] = {}
    changes = set()
    for job in jobs:
        card = store.load(job)
        if not card:
            continue
        if card.cameras not in runtimes:
            runtimes[card.cameras] = runner.runtime(job, card.cameras)
        differences = runtimes[card.cameras].items() ^ card.runtime.items()
        changes |= {name for name, _ in differences}
        if not differences:
            valid[job] = card
    if changes:
        logger.info("Scoring again after a change of: %s", ", ".join(sorted(changes)))
    return valid
