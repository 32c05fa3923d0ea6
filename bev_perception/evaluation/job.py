"""Scores one recording: this is the unit of work that is resumed, or sent to a cluster."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from bev_perception.engines.settings import ModelSettings
from bev_perception.evaluation.runtime import describe_runtime
from bev_perception.messages.kinds import TRUTH_NAMESPACE
from bev_perception.progress import progress_bar
from bev_perception.replay.loop import Replay
from bev_perception.seam.family import AnyFamily
from bev_perception.seam.pipeline import AnyPipeline
from bev_perception.seam.scorer import Scorecard


@dataclass(frozen=True)
class Job:
    """A recording, and how to score a model on it."""

    family: AnyFamily
    settings: ModelSettings
    path: Path
    truth_namespace: str = TRUTH_NAMESPACE
    start_offset: float = 0

    def runtime(self, cameras: int) -> dict[str, str]:
        """Describe what the model runs on. Only loading it shows which engine `auto` chooses."""
        return describe_runtime(self._load(cameras).engine)

    def score(self, on_result: Callable[[Any, Any], None] = lambda _, __: None) -> Scorecard:
        """Replay the recording into the family's scorer, and show `on_result` each result too."""
        scorer = self.family.scorer(self.settings)
        settings = self.settings.model_copy(update=scorer.settings_changes)
        with self.family.open(self.path, settings, self.start_offset) as recording:
            truth = scorer.truth(recording, self.truth_namespace)
            replay = Replay(self.family, recording, settings, truth, self._load)
            progress = partial(progress_bar, desc="Detecting", leave=False, unit="frame")

            def results() -> Iterator[tuple[Any, Any]]:
                for result, labels in progress(replayed, total=recording.expected_frames):
                    on_result(result, labels)
                    yield result, labels

            with closing(iter(replay)) as replayed:
                tally = scorer.tally(truth, results())
        cameras = len(recording.cameras)
        problems = [*recording.notes, *replay.problems]
        return Scorecard(
            tally, recording.name, problems, replay.lost_frames, cameras, self.runtime(cameras)
        )

    def _load(self, cameras: int) -> AnyPipeline:
        return _load_once(type(self.family), self.settings, cameras)


@lru_cache(maxsize=1)
def _load_once(family_type: type[AnyFamily], settings: ModelSettings, cameras: int) -> AnyPipeline:
    """Keep the pipeline from job to job. A family that was sent to a worker is a new object."""
    return family_type().load(settings, cameras, live=False)
