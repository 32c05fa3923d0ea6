"""nuScenes' greedy matching by centre distance, for all frames at once."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from bev_perception.arrays import Array

_APART = 1e3
"""Each frame and each class is set this far from the next, out of any match's reach."""


def matches(truth: Array, detections: Array, distances: Sequence[float]) -> list[Array]:
    """For each distance, the true box that each detection takes, or -1.

    Detections choose in their order. Each takes the nearest free box of its frame and class.
    """
    near = _tree(detections).sparse_distance_matrix(
        _tree(truth), max(distances) + 1e-6, output_type="ndarray"
    )
    offsets = detections["center"][near["i"], :2] - truth["center"][near["j"], :2]
    gaps = np.sqrt((offsets**2).sum(axis=1))
    order = np.lexsort((near["j"], gaps, near["i"]))
    choosers, choices, gaps = near["i"][order], near["j"][order], gaps[order]
    counts = len(detections), len(truth)
    return [_greedy(choosers[gaps < d], choices[gaps < d], *counts) for d in distances]


def ranked(detections: Array) -> Array:
    """By falling score. Of equals, the later comes first, as in the devkit."""
    return detections[np.argsort(detections["score"], kind="stable")[::-1]]


def _tree(boxes: Array) -> KDTree:
    points = np.column_stack(
        [boxes["center"][:, :2], _APART * boxes["frame"], _APART * boxes["label"]]
    )
    return KDTree(points, balanced_tree=False)


def _greedy(choosers: Array, choices: Array, detections: int, true_boxes: int) -> Array:
    """From pairs in order of preference. A choice is final if no earlier chooser may want it."""
    result, taken = np.full(detections, -1), np.zeros(true_boxes, bool)
    earliest = np.zeros(true_boxes, int)
    while len(choosers):
        earliest[choices] = detections
        np.minimum.at(earliest, choices, choosers)
        final = (np.diff(choosers, prepend=-1) > 0) & (earliest[choices] == choosers)
        result[choosers[final]], taken[choices[final]] = choices[final], True
        still_open = (result[choosers] < 0) & ~taken[choices]
        choosers, choices = choosers[still_open], choices[still_open]
    return result
