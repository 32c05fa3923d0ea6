"""Tells whether rectangles that move on the ground ever come too close."""

import numpy as np

from bev_perception.arrays import Array

_CLEARANCE = 0.6
"""The gap in metres that two rectangles must keep."""


def collides(track: Array, footprint: Array, other_tracks: Array, other_footprints: Array) -> bool:
    """Tell whether at any time no axis of either rectangle leaves a gap between it and another.

    A track holds x, y and yaw for each time, and a footprint is a length and a width.
    """
    # Only the pairs of another rectangle and a time whose circles come close need the exact test.
    offsets = other_tracks[..., :2] - track[:, :2]
    squared_distances = offsets[..., 0] ** 2 + offsets[..., 1] ** 2
    reaches = (np.hypot(*footprint) + np.hypot(*other_footprints.T)) / 2 + 2 * _CLEARANCE
    others, times = np.nonzero(squared_distances < reaches[:, None] ** 2)

    complex_offsets = offsets[others, times] @ np.array([1, 1j])
    yaws = track[times, 2]
    other_yaws = other_tracks[others, times, 2]
    halves = footprint / 2
    other_halves = other_footprints[others].T / 2
    turns = other_yaws - yaws
    on_its_axes = _overlap_on_axes(complex_offsets, yaws, turns, halves, other_halves)
    on_other_axes = _overlap_on_axes(complex_offsets, other_yaws, turns, other_halves, halves)
    return bool((on_its_axes & on_other_axes).any())


def _overlap_on_axes(
    offsets: Array, yaws: Array, turns: Array, halves: Array, other_halves: Array
) -> Array:
    """Tell for each pair of rectangles whether neither axis of the first leaves the clearance.

    `offsets` are the complex x + iy between their centres, `yaws` are those of the first, and
    `turns` are the angles between them. The halves are half a length and half a width.
    """
    half_length, half_width = halves
    other_half_length, other_half_width = other_halves
    cosine = abs(np.cos(turns))
    sine = abs(np.sin(turns))
    reach_along = half_length + cosine * other_half_length + sine * other_half_width + _CLEARANCE
    reach_across = half_width + sine * other_half_length + cosine * other_half_width + _CLEARANCE
    local_offsets = offsets * np.exp(-1j * yaws)
    return (abs(local_offsets.real) < reach_along) & (abs(local_offsets.imag) < reach_across)
