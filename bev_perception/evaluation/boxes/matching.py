"""nuScenes' greedy matching by centre distance, for all frames at once."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from bev_perception.arrays import Array

_APART = 1e3
"""The metres between one frame or class and the next in a tree, out of any match's reach."""
_ROUNDING_MARGIN = 1e-6
"""The metres by which the trees are searched further, so that their rounding loses no pair."""


def matches(truth: Array, detections: Array, distances: Sequence[float]) -> list[Array]:
    """Return for each match distance the index of the true box that each detection takes, or -1.

    Detections choose in their order. Each takes the nearest free box of its frame and class.
    """
    choosers, choices, gaps = _near_pairs(truth, detections, max(distances))
    partners = []
    for distance in distances:
        is_near = gaps < distance
        partners.append(
            _match_greedily(choosers[is_near], choices[is_near], len(detections), len(truth))
        )
    return partners


def ranked(detections: Array) -> Array:
    """Return detections by falling score. Of equals, the later comes first, as in the devkit."""
    rising = np.argsort(detections["score"], kind="stable")
    return detections[rising[::-1]]


def _near_pairs(truth: Array, detections: Array, reach: float) -> tuple[Array, Array, Array]:
    """Return the detection, the true box and the gap in metres of each pair within reach.

    The pairs are in order of preference: by detection, then by gap, and then by true box.
    """
    pairs = _tree(detections).sparse_distance_matrix(
        _tree(truth), reach + _ROUNDING_MARGIN, output_type="ndarray"
    )
    choosers = pairs["i"]
    choices = pairs["j"]
    offsets = detections["center"][choosers, :2] - truth["center"][choices, :2]
    gaps = np.sqrt((offsets**2).sum(axis=1))
    order = np.lexsort((choices, gaps, choosers))
    return choosers[order], choices[order], gaps[order]


def _tree(boxes: Array) -> KDTree:
    """Return a tree of the centres on the ground, in which frames and classes lie far apart."""
    points = np.column_stack(
        [boxes["center"][:, :2], _APART * boxes["frame"], _APART * boxes["label"]]
    )
    return KDTree(points, balanced_tree=False)


def _match_greedily(
    choosers: Array, choices: Array, detection_count: int, truth_count: int
) -> Array:
    """Return each detection's true box, or -1, from pairs that are in order of preference.

    Each round settles every first choice that no earlier chooser may still want.
    """
    partners = np.full(detection_count, -1)
    is_taken = np.zeros(truth_count, bool)
    earliest_chooser = np.zeros(truth_count, int)
    while len(choosers):
        earliest_chooser[choices] = detection_count
        np.minimum.at(earliest_chooser, choices, choosers)
        is_first_choice = np.diff(choosers, prepend=-1) > 0
        is_final = is_first_choice & (earliest_chooser[choices] == choosers)
        partners[choosers[is_final]] = choices[is_final]
        is_taken[choices[is_final]] = True

        is_open = (partners[choosers] < 0) & ~is_taken[choices]
        choosers = choosers[is_open]
        choices = choices[is_open]
    return partners
