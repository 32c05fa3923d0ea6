"""Runs a model of any family on a few frames of a recording, on the CPU."""

from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from bev_perception.engines.engine import EngineName
from bev_perception.engines.settings import ModelSettings
from bev_perception.recordings.recording import Recording
from bev_perception.seam.family import AnyFamily
from bev_perception.sensors.ledger import Ledger
from bev_perception.sensors.stamps import SECOND

Run = Callable[[Any], list[Any] | None]
"""A function that returns the items found in a frame, or None if the frame does not count."""
_LEAST_INTERVAL = 0.44 * SECOND
"""A little under half a second, so that jitter skips no frame."""


class Trial:
    """Frames that are half a second apart, for variety and as a model's history needs."""

    def __init__(self, family: AnyFamily, settings: ModelSettings, path: Path, count: int) -> None:
        self._family = family
        self._settings = settings
        self.comparison = family.comparison(settings)
        with family.open(path, settings) as recording:
            self._cameras = recording.cameras
            self.frames = list(islice(_spaced(recording), count))

    def load(self, model: str) -> Run:
        """Load a model that finds items down to half the threshold, so that none is just missed."""
        changes = {
            "model": model,
            "engine": EngineName.ONNXRUNTIME,
            "score_threshold": self._settings.score_threshold / 2,
            **self.comparison.settings_changes,
        }
        settings = self._settings.model_copy(update=changes)
        pipeline = self._family.load(settings, len(self._cameras), live=False)
        pipeline.start(self._cameras, Ledger(len(self._cameras)))

        def run(frame: Any) -> list[Any] | None:
            results = pipeline.prepare([frame], settings).run()
            return self.comparison.items(results[0]) if results else None

        return run


def _spaced(recording: Recording[Any]) -> Iterator[Any]:
    last_stamps: dict[object, int] = {}
    for frame in recording:
        sequence = frame.frame_id, recording.queue_of(frame)
        last = last_stamps.get(sequence)
        if last is None or abs(frame.stamp_ns - last) > _LEAST_INTERVAL:
            last_stamps[sequence] = frame.stamp_ns
            yield frame
