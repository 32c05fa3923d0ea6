"""All that scoring boxes needs of one bag, or of one pair of files."""

from dataclasses import dataclass

from pydantic import Field

from bev_perception.arrays import Array
from bev_perception.seam.scorer import Scorecard, Tally
from bev_perception.validation import Record


class Picture(Record):
    """One of the worst frames, for the report."""

    stamp_ns: int
    missed: int
    false: int
    jpeg_base64: str


class Facts(Record):
    """What there is to know of an input besides its boxes."""

    name: str
    classes: list[str]
    """The classes in the order of their labels."""
    range: float
    frames: int
    """The number of frames that were paired with ground truth."""
    unpaired_frames: int
    unpaired_truth: int
    other_classes: list[str]
    """The classes that were left out, as the model lacks them."""
    problems: list[str] = Field(default_factory=list)
    pictures: list[Picture] = Field(default_factory=list)
    submission: dict[str, str] = Field(default_factory=dict)
    """The boxes of each nuScenes sample as JSON, by its token."""


@dataclass(frozen=True)
class BoxTally:
    """One input's boxes within range, as SCORED_BOX records with frames numbered from zero."""

    facts: Facts
    truth: Array
    detections: Array
    latencies: Array
    """For each frame, the seconds since the first and its latency in milliseconds."""

    @classmethod
    def of(cls, card: Scorecard) -> "BoxTally":
        facts = Facts.model_validate(card.tally.facts | {"problems": card.problems})
        return cls(facts, **card.tally.arrays)

    def to_tally(self) -> Tally:
        arrays = {"truth": self.truth, "detections": self.detections, "latencies": self.latencies}
        return Tally(self.facts.model_dump(), arrays)
