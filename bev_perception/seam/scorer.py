"""How a family's results are scored: first each recording by itself, and then all together."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic

from bev_perception.arrays import Array
from bev_perception.recordings.recording import Recording, Truth
from bev_perception.results.outputs import AnyResult


@dataclass(frozen=True)
class Tally:
    """All that a scorer keeps of one recording. It is saved, so that `eval` can resume."""

    facts: dict[str, Any]
    """Values that JSON can hold."""
    arrays: dict[str, Array] = field(default_factory=dict)


@dataclass(frozen=True)
class Scorecard:
    """A recording's tally, with the circumstances in which it was made."""

    tally: Tally
    name: str
    problems: list[str]
    """What was wrong with the recording or its images."""
    lost_frames: int
    """The number of sets that gave no result."""
    cameras: int
    runtime: dict[str, str]
    """The engine, the device and the libraries that the model ran on."""


@dataclass(frozen=True)
class Report:
    """The scores of all recordings together."""

    metrics: dict[str, Any]
    """The content of metrics.json. It has the number of `frames`, and `classes` by name."""
    summary: str
    """The main figures as text for the terminal."""
    caveats: Sequence[str] = ()
    """Sentences on what was not scored."""
    template: str = "summary.jinja"
    """The page's template within evaluation/. This one shows the summary."""
    page_values: Mapping[str, object] = field(default_factory=dict)
    """What the template needs besides the metrics, the summary and the caveats."""


class Scorer(ABC, Generic[AnyResult]):
    """A scorer makes a tally of each recording, perhaps on another machine, and then a report."""

    worse: Mapping[str, float]
    """For each metric that the gate checks, the factor that turns its rise into a loss."""
    settings_changes: Mapping[str, object] = {}
    """The parameters that scoring overrides, such as a lower score threshold."""

    def prepare_report(self, paths: Sequence[Path]) -> None:
        """Read what `report` will need, so that its absence shows before any work is done."""

    @abstractmethod
    def truth(self, recording: Recording[Any], namespace: str) -> Truth[Any]:
        """Read the recording's ground truth, which a bag holds in that namespace."""

    @abstractmethod
    def tally(self, truth: Any, results: Iterable[tuple[AnyResult, Any]]) -> Tally:
        """Take what `truth` returned, and every result with its frame's labels or None."""

    @abstractmethod
    def report(self, cards: Sequence[Scorecard], folder: Path) -> Report | None:
        """Score the cards together, or return None if they hold nothing to score.

        Further files, such as a submission to a benchmark, go into the folder.
        """
