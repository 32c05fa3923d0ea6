"""The average precision of 2D boxes, as COCO defines it for objects of all sizes."""

import numpy as np

from bev_perception.arrays import Array
from bev_perception.ops.regions.box_nms import overlaps

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)


def match_boxes(found: Array, truth: Array) -> Array:
    """Tell for each found box and each threshold whether the box takes a true one.

    The boxes are those of one class in one image, and the found ones come by falling score.
    Each takes the free true box that it overlaps most.
    """
    hits = np.zeros((len(found), len(IOU_THRESHOLDS)), bool)
    if not len(truth):
        return hits
    shared, union = overlaps(found, truth)
    ious = np.divide(shared, union, out=np.zeros_like(shared), where=union > 0)
    free = np.ones((len(IOU_THRESHOLDS), len(truth)), bool)
    for index, iou in enumerate(ious[:, ::-1]):  # Of equals, COCO takes the last.
        available = np.where(free, iou, -1)
        hits[index] = available.max(axis=1) >= IOU_THRESHOLDS
        free[hits[index], available.argmax(axis=1)[hits[index]]] = False
    return hits


def average_precisions(scores: Array, hits: Array, true_boxes: int) -> Array:
    """Return a class's average precision at each threshold, from its boxes in all images."""
    hits_so_far = np.cumsum(hits[np.argsort(-scores, kind="stable")], axis=0)
    averages = []
    for counts in hits_so_far.T:
        precision = counts / np.arange(1, len(counts) + 1)
        best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
        places = np.searchsorted(counts / true_boxes, _RECALLS)
        # A recall that is never reached has a precision of zero.
        averages.append(np.append(best_from_here, 0)[places].mean())
    return np.array(averages)
