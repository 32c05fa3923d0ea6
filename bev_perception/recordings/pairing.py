"""Pairs frames with the ground truth that is nearest in time."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

from bev_perception.sensors.assembly.assembler import AnyFrame
from bev_perception.sensors.stamps import SECOND

LARGEST_OFFSET = SECOND // 20
"""The most by which the stamps of a frame and of its labels may differ."""


def with_nearest(
    frames: Iterable[AnyFrame], stamps: Iterable[int]
) -> Iterator[tuple[AnyFrame, int | None]]:
    """Yield every frame, with a stamp within 50 ms of it or None. No stamp is given twice."""
    ordered = sorted(stamps)
    used = set()
    # It stays one frame behind, so that TF has also reached labels stamped after their frame.
    for frame, following in pairwise(chain(frames, [None])):
        assert frame is not None
        stamp = nearest_stamp(ordered, frame.stamp_ns)
        offset = abs(stamp - frame.stamp_ns)
        better_later = following and abs(stamp - following.stamp_ns) < offset
        if stamp in used or offset > LARGEST_OFFSET or better_later:
            yield frame, None
        else:
            used.add(stamp)
            yield frame, stamp


def nearest_stamp(ordered: list[int], stamp_ns: int) -> int:
    """Return the nearest of some stamps that are in rising order."""
    index = bisect_left(ordered, stamp_ns)
    neighbours = ordered[max(index - 1, 0) : index + 1]
    return min(neighbours, key=lambda neighbour: abs(neighbour - stamp_ns))
