"""Wilson's run-length, variable-length code for depth images."""

import numpy as np

from bev_perception.arrays import Array


def rvl_decoded(data: bytes, shape: tuple[int, int]) -> Array | None:
    """None if the data is damaged."""
    numbers, pixels = _numbers(data), shape[0] * shape[1]
    # Each run is a count of zeros, a count of values, and the change to each of those.
    runs, starts, start, done = [], [], 0, 0
    while done < pixels and start + 2 <= len(numbers):
        zeros, values = numbers[start : start + 2].tolist()
        runs += [zeros, values]
        starts += [start, start + 1]
        start, done = start + 2 + values, done + zeros + values
    if done != pixels or start > len(numbers):
        return None
    changes, depth = np.delete(numbers[:start], starts), np.zeros(pixels, np.uint16)
    measured = np.repeat(np.tile([False, True], len(runs) // 2), runs)
    depth[measured] = np.cumsum(changes >> 1 ^ -(changes & 1))
    return depth.reshape(shape)


def _numbers(data: bytes) -> Array:
    """Three bits a nibble, lowest first. The fourth bit says that more follow."""
    octets = np.frombuffer(data, "<u4", len(data) // 4).byteswap().view(np.uint8)
    nibbles = np.column_stack([octets >> 4, octets & 15]).ravel()
    ends = np.flatnonzero(nibbles < 8)
    numbers, lengths = nibbles[ends].astype(np.int64), np.diff(ends, prepend=-1)
    longer = np.flatnonzero(lengths > 1)
    for back in range(1, 11):
        numbers[longer] = numbers[longer] << 3 | nibbles[ends[longer] - back] & 7
        longer = longer[lengths[longer] > back + 1]
    return numbers
