"""All that scoring needs of one bag, or of one pair of files. It can be saved and sent."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import Field

from bev_perception.arrays import Array
from bev_perception.atomic import written_atomically
from bev_perception.validation import Record


class Picture(Record):
    stamp_ns: int
    missed: int
    false: int
    jpeg_base64: str


class Facts(Record):
    name: str
    classes: list[str]
    """In label order."""
    range: float
    frames: int
    unpaired_frames: int
    unpaired_truth: int
    other_classes: list[str]
    """Those that were left out, as the model lacks them."""
    problems: list[str] = Field(default_factory=list)
    pictures: list[Picture] = Field(default_factory=list)
    submission: dict[str, str] = Field(default_factory=dict)
    """By nuScenes sample token, its boxes as JSON."""
    cameras: int = 0
    runtime: dict[str, str] = Field(default_factory=dict)
    """What the detector for that many cameras ran on. Both are empty if none ran."""


@dataclass(frozen=True)
class Scorecard:
    facts: Facts
    truth: Array
    detections: Array
    """SCORED_BOX records within range, with the paired frames numbered from zero."""
    latencies: Array
    """[frame, 2]: seconds since the first frame, and milliseconds."""

    def save(self, path: Path) -> None:
        facts = np.frombuffer(self.facts.model_dump_json().encode(), np.uint8)
        with written_atomically(path) as draft:
            np.savez(
                draft,
                facts=facts,
                truth=self.truth,
                detections=self.detections,
                latencies=self.latencies,
            )

    @classmethod
    def load(cls, path: Path) -> "Scorecard":
        with np.load(path) as stored:
            facts = Facts.model_validate_json(stored["facts"].tobytes())
            return cls(facts, stored["truth"], stored["detections"], stored["latencies"])
