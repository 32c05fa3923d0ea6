"""Decodes RVL, Wilson's run-length, variable-length code for depth images.

The data is a list of numbers that describe runs of pixels. Each run has a count of zeros, a count
of measured values, and for each of those its change from the measured value before it.
"""

import numpy as np

from bev_perception.arrays import Array

_DIGIT_BITS = 3
"""The bits of a number that one nibble holds."""
_DIGIT_MASK = 0b0111
_MORE_FOLLOWS = 0b1000
"""The bit that is set in every nibble of a number but its last."""
_MOST_NIBBLES = 11
"""The nibbles that a 32-bit number needs."""


def decode_rvl(data: bytes, shape: tuple[int, int]) -> Array | None:
    """Return the 16-bit values [row, column] of an image, or None if the data is damaged."""
    numbers = _read_numbers(data)
    pixel_count = shape[0] * shape[1]

    counts = []
    count_positions = []
    position = 0
    pixels_read = 0
    while pixels_read < pixel_count and position + 2 <= len(numbers):
        zero_count, value_count = numbers[position : position + 2].tolist()
        counts += [zero_count, value_count]
        count_positions += [position, position + 1]
        position += 2 + value_count
        pixels_read += zero_count + value_count
    if pixels_read != pixel_count or position > len(numbers):
        return None

    # A change is stored in zigzag order: 0, -1, 1, -2 and so on.
    zigzag = np.delete(numbers[:position], count_positions)
    changes = (zigzag >> 1) ^ -(zigzag & 1)
    is_value_count = np.tile([False, True], len(counts) // 2)
    is_measured = np.repeat(is_value_count, counts)
    depth = np.zeros(pixel_count, np.uint16)
    depth[is_measured] = np.cumsum(changes)
    return depth.reshape(shape)


def _read_numbers(data: bytes) -> Array:
    """Return the numbers in the data. Each has three bits in a nibble, with the lowest first."""
    # Nibbles fill each little-endian word from its highest bits down.
    words = np.frombuffer(data, "<u4", len(data) // 4)
    octets = words.byteswap().view(np.uint8)
    nibbles = np.column_stack([octets >> 4, octets & 0b1111]).ravel()
    ends = np.flatnonzero(nibbles < _MORE_FOLLOWS)
    lengths = np.diff(ends, prepend=-1)

    # All numbers are read at once, from their last nibble backwards.
    numbers = nibbles[ends].astype(np.int64)
    unfinished = np.flatnonzero(lengths > 1)
    for back in range(1, _MOST_NIBBLES):
        digits = nibbles[ends[unfinished] - back] & _DIGIT_MASK
        numbers[unfinished] = (numbers[unfinished] << _DIGIT_BITS) | digits
        unfinished = unfinished[lengths[unfinished] > back + 1]
    return numbers
