"""Runs every frame of a recording through the same pipeline as the node, and drops none."""

import logging
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import Any, Generic

from bev_perception.engines.settings import ModelSettings
from bev_perception.recordings.faults import final_problems, refuse_misconfigured
from bev_perception.recordings.recording import Recording, Truth
from bev_perception.replay.producer import produce_in_a_process
from bev_perception.replay.reading import Batch, read_batches
from bev_perception.replay.schedule import run_in_turn, run_interleaved, run_on_a_thread
from bev_perception.results.outputs import AnyResult
from bev_perception.seam.family import Family
from bev_perception.seam.pipeline import AnyPipeline, Work
from bev_perception.sensors.ledger import Ledger

logger = logging.getLogger(__name__)


class Replay(Generic[AnyResult]):
    """One run over a recording. Iterate once for each frame's result and its labels, if any.

    Another process reads the recording, so that reading, decoding and inference overlap. Close the
    iterator before the recording, if it has not ended.
    """

    def __init__(
        self,
        family: Family[Any, Any, AnyResult],
        recording: Recording[Any],
        settings: ModelSettings,
        truth: Truth[Any] | None = None,
        load: Callable[[int], AnyPipeline] | None = None,
    ) -> None:
        """`load` takes the number of cameras, and may return a pipeline that was used before."""
        self._recording = recording
        self._settings = settings
        self._truth = truth
        self._load = load or partial(family.load, settings, live=False)
        self._reader_ledger = recording.ledger
        self._ledger = Ledger(len(recording.cameras))
        self.problems: list[str] = []
        """What went wrong, once the replay has ended."""

    @property
    def lost_frames(self) -> int:
        """The number of sets that gave no result, once the replay has ended."""
        return self._reader_ledger.sets().dropped + self._ledger.sets().dropped

    def __iter__(self) -> Generator[tuple[AnyResult, Any], None, None]:
        recording = self._recording
        logger.info("Cameras: %s", ", ".join(camera.image for camera in recording.cameras))
        with produce_in_a_process(partial(read_batches, recording, self._truth)) as batches:
            self._require_a_frame()
            pipeline = self._load(len(recording.cameras))
            pipeline.start(recording.cameras, self._ledger)
            if pipeline.launches_at_once:
                schedule = run_interleaved
            elif pipeline.engine.gpu:
                schedule = run_on_a_thread
            else:
                schedule = run_in_turn
            with closing(schedule(self._prepare_each(pipeline, batches))) as finished:
                for results, batch in finished:
                    for result in results:
                        _, labels = batch[recording.queue_of(result.frame)]
                        yield result, labels

        of_reading = final_problems(recording.name, self._reader_ledger)
        self.problems = final_problems(recording.name, self._ledger, of_reading)
        for problem in self.problems:
            logger.warning(problem)

    def _require_a_frame(self) -> None:
        """Look for a frame in this process, so that a bad recording waits for no engine."""
        if next(iter(self._recording), None) is None:
            final_problems(self._recording.name, self._recording.ledger)  # It raises the causes.

    def _prepare_each(
        self, pipeline: AnyPipeline, batches: Iterable[Batch | Ledger]
    ) -> Iterator[tuple[Work[AnyResult], Batch]]:
        for batch in batches:
            if isinstance(batch, Ledger):
                self._reader_ledger = batch
                continue
            refuse_misconfigured(self._recording.name, self._ledger)
            frames = [frame for frame, _ in batch.values()]
            yield pipeline.prepare(frames, self._settings), batch
