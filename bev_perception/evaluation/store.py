"""Keeps the scorecard of each finished job, so that an evaluation can resume."""

import hashlib
import json
from functools import cached_property
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from bev_perception.atomic import written_atomically
from bev_perception.errors import PerceptionError
from bev_perception.evaluation.job import Job
from bev_perception.recordings.files import recorded_files
from bev_perception.seam.scorer import Scorecard, Tally

_PACKAGE = Path(__file__).parents[1]
_JSON = "scorecard.json"
"""The name of the array that holds all but the tally's arrays."""


class ScorecardStore:
    """A folder of scorecards, each valid until the code, model, options or recording change."""

    def __init__(self, folder: Path, model: Path) -> None:
        self._folder = folder
        self._model = model
        self._files: dict[Job, Path] = {}

    def save(self, job: Job, card: Scorecard) -> None:
        text = json.dumps(vars(card) | {"tally": card.tally.facts})
        arrays = card.tally.arrays | {_JSON: np.frombuffer(text.encode(), np.uint8)}
        with written_atomically(self._file(job)) as draft:
            np.savez(draft, **arrays)  # type: ignore[arg-type]

    def load(self, job: Job) -> Scorecard | None:
        """Return the job's scorecard, or None if there is no whole one."""
        try:
            with np.load(self._file(job)) as stored:
                arrays = dict(stored)
            fields = json.loads(arrays.pop(_JSON).tobytes())
        except (OSError, ValueError, EOFError, BadZipFile):
            return None
        return Scorecard(Tally(fields.pop("tally"), arrays), **fields)

    def _file(self, job: Job) -> Path:
        """Name the file once, so that a recording that changes meanwhile is scored again."""
        if job not in self._files:
            options = job.settings, job.path, job.truth_namespace, job.start_offset
            key = repr((self._code_and_model, options, _file_states(job.path)))
            name = hashlib.sha256(key.encode()).hexdigest()[:24]
            self._files[job] = self._folder / f"{name}.npz"
        return self._files[job]

    @cached_property
    def _code_and_model(self) -> str:
        files = [
            *sorted(_PACKAGE.rglob("*.py")),
            *sorted(_PACKAGE.glob("plugins/*")),
            *sorted(self._model.iterdir()),
        ]
        digest = hashlib.sha256()
        for file in filter(Path.is_file, files):
            digest.update(file.read_bytes())
        return digest.hexdigest()


def _file_states(path: Path) -> list[tuple[str, int, int]]:
    try:
        statuses = [(file.name, file.stat()) for file in recorded_files(path)]
    except (PerceptionError, OSError):  # Scoring it will say why.
        return []
    return [(name, status.st_size, status.st_mtime_ns) for name, status in statuses]
