"""Finds clips: runs of frames at the model's interval, each of them history to the next."""

from bisect import bisect_left
from collections.abc import Sequence

from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.history import MOTION_TOLERANCE
from bev_perception.bevdet.training.samples import Sample
from bev_perception.sensors.stamps import SECOND

_FRAMES_WITH_WHOLE_HISTORY = 3
"""The number of frames in a temporal model's clip that have all their past frames in it."""


def clip_length(config: BevDetConfig) -> int:
    """Return the number of frames in each clip that a model learns from."""
    if not config.past_frames:
        return 1
    return config.past_frames + _FRAMES_WITH_WHOLE_HISTORY


def find_clips(samples: Sequence[Sample], length: int, interval: float) -> list[list[int]]:
    """Return every run of that many samples, `interval` seconds apart, as their indices."""
    successors = _successors(samples, interval)
    clips = [[index] for index in range(len(samples))]
    for _ in range(length - 1):
        clips = [[*clip, successors[clip[-1]]] for clip in clips if clip[-1] in successors]
    return clips


def _successors(samples: Sequence[Sample], interval: float) -> dict[int, int]:
    """Map each sample to the one that follows it by about an interval. Both need a pose."""
    posed = [index for index, sample in enumerate(samples) if sample.odom_from_base is not None]
    posed.sort(key=lambda index: samples[index].stamp_ns)
    times = [samples[index].stamp_ns / SECOND for index in posed]
    successors = {}
    for index, time in zip(posed, times, strict=True):
        after = bisect_left(times, time + interval)
        neighbours = [position for position in (after - 1, after) if position < len(times)]
        error, nearest = min(
            (abs(times[position] - time - interval), position) for position in neighbours
        )
        if error < MOTION_TOLERANCE * interval:
            successors[index] = posed[nearest]
    return successors
