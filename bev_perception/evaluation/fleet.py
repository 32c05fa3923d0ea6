"""Scores many bags. Each finished one is kept, and one that fails costs no other."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Protocol
from zipfile import BadZipFile

from bev_perception.bags.files import storage_files
from bev_perception.bevdet.settings import BevDetSettings
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.errors import GpuError, PerceptionError
from bev_perception.evaluation.boxes.scorecard import Scorecard
from bev_perception.evaluation.boxes.scorer import BagJob, current_runtime, score_bag

logger = logging.getLogger(__name__)
Outcome = Scorecard | str
"""Or why the bag failed."""
_PACKAGE = Path(__file__).parents[1]


def attempt(job: BagJob) -> Outcome:
    try:
        return score_bag(job)
    except GpuError:  # Every later bag would fail too.
        raise
    except (PerceptionError, OSError) as error:
        return str(error)
    except Exception as error:
        logger.exception("%s failed", job.path)
        return repr(error)


class Runner(Protocol):
    """A runner is the place where bags are scored."""

    def runtime(self, settings: BevDetSettings, cameras: int) -> dict[str, str]:
        """Describe what a bag of that many cameras would now be scored on."""

    def score(self, jobs: Sequence[BagJob]) -> Iterator[tuple[BagJob, Outcome]]:
        """Yield each job with its outcome, in any order."""

    def close(self) -> None: ...


class ThisProcess:
    """This runner scores one bag after another."""

    def runtime(self, settings: BevDetSettings, cameras: int) -> dict[str, str]:
        return current_runtime(settings, cameras)

    def score(self, jobs: Sequence[BagJob]) -> Iterator[tuple[BagJob, Outcome]]:
        return ((job, attempt(job)) for job in jobs)

    def close(self) -> None:
        pass


def score_fleet(
    jobs: Sequence[BagJob], store: Path, runner: Runner
) -> tuple[list[Scorecard], dict[str, str]]:
    """The scorecards in the jobs' order, and why each other bag failed."""
    model = ModelFolder(jobs[0].settings.model).path
    recipe = _digest(
        [
            *sorted(_PACKAGE.rglob("*.py")),
            *sorted(_PACKAGE.glob("plugins/*")),
            *sorted(model.iterdir()),
        ]
    )
    files = {job: store / f"{_key(job, recipe)}.npz" for job in jobs}
    finished = {job: kept for job, file in files.items() if (kept := _finished(file))}
    outcomes: dict[BagJob, Outcome] = dict(_still_valid(finished, runner))
    if outcomes:
        logger.info("Resuming: %d of %d bags were finished before", len(outcomes), len(files))
    for job, outcome in runner.score([job for job in files if job not in outcomes]):
        outcomes[job] = outcome
        if isinstance(outcome, Scorecard):
            outcome.save(files[job])
        if len(files) > 1:
            verdict = "failed" if isinstance(outcome, str) else "is scored"
            logger.info("[%d/%d] %s %s", len(outcomes), len(files), job.path, verdict)
    cards = [card for job in jobs if isinstance(card := outcomes[job], Scorecard)]
    failures = {str(job.path): why for job in jobs if isinstance(why := outcomes[job], str)}
    if not cards:
        raise PerceptionError("\n".join(dict.fromkeys(failures.values())))
    return cards, failures


def _still_valid(finished: dict[BagJob, Scorecard], runner: Runner) -> dict[BagJob, Scorecard]:
    """Keep the scorecards that come from the engine, device and libraries that would run now."""
    runtime_now = cache(runner.runtime)
    valid = {}
    changes = set()
    for job, card in finished.items():
        now = runtime_now(job.settings, card.facts.cameras)
        if now == card.facts.runtime:
            valid[job] = card
        changes |= {name for name, _ in now.items() ^ card.facts.runtime.items()}
    if changes:
        logger.info("Scoring again after a change of: %s", ", ".join(sorted(changes)))
    return valid


def _digest(files: list[Path]) -> str:
    digest = hashlib.sha256()
    for file in filter(Path.is_file, files):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def _key(job: BagJob, recipe: str) -> str:
    """It changes with the code, the model, the options and the bag."""
    try:
        states = [
            (f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in storage_files(job.path)[0]
        ]
    except (PerceptionError, OSError):  # Scoring it will say why.
        states = []
    return hashlib.sha256(repr((recipe, job, states)).encode()).hexdigest()[:24]


def _finished(file: Path) -> Scorecard | None:
    try:
        return Scorecard.load(file)
    except (OSError, ValueError, EOFError, BadZipFile):
        return None
