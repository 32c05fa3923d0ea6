"""Pairs frames with the ground truth that is nearest in time."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

from bev_perception.sensors.assembly.assembler import AnyFrame
from bev_perception.sensors.stamps import SECOND

_LARGEST_OFFSET = SECOND // 20


def with_nearest(
    frames: Iterable[AnyFrame], stamps: Iterable[int]
) -> Iterator[tuple[AnyFrame, int | None]]:
    """Every frame, with a stamp within 50 ms of it. No stamp is given twice."""
    ordered, used = sorted(stamps), set()
    # One frame behind, so that TF has also reached labels stamped after their frame.
    for frame, following in pairwise(chain(frames, [None])):
        assert frame is not None
        index = bisect_left(ordered, now := frame.stamp_ns)
        stamp = min(ordered[max(index - 1, 0) : index + 1], key=lambda each: abs(each - now))
        better_later = following and abs(stamp - following.stamp_ns) < abs(stamp - now)
        if stamp in used or abs(stamp - now) > _LARGEST_OFFSET or better_later:
            yield frame, None
        else:
            used.add(stamp)
            yield frame, stamp
