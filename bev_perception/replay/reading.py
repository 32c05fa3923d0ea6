"""Reads a recording into batches of frames. This runs in the reading process."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import repeat
from typing import Any

from bev_perception.recordings.recording import Recording, Truth
from bev_perception.sensors.ledger import Ledger

Batch = dict[int, tuple[Any, Any]]
"""At most one frame of each queue, with its labels, by the number of the queue."""


def read_batches(recording: Recording[Any], truth: Truth[Any] | None) -> Iterator[Batch | Ledger]:
    """Yield the batches in the order of recording, and last of all the recording's ledger."""
    with closing(recording):
        pairs = truth.pair(recording) if truth else zip(recording, repeat(None))
        batch: Batch = {}
        for frame, labels in recording.decode_ahead(_account_for(pairs, recording)):
            queue = recording.queue_of(frame)
            if queue in batch:
                yield batch
                batch = {}
            batch[queue] = frame, labels
            if len(batch) == recording.queues:
                yield batch
                batch = {}
        if batch:
            yield batch
        yield recording.ledger


def _account_for(
    pairs: Iterable[tuple[Any, Any]], recording: Recording[Any]
) -> Iterator[tuple[Any, Any]]:
    """Count each frame as used. The pipeline keeps a ledger of its own in the other process."""
    for frame, labels in pairs:
        recording.ledger.publish_set(recording.cameras_in(frame))
        yield frame, labels
