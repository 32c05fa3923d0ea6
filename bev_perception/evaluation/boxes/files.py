"""Scores results in JSON Lines against ground truth in the same format."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bev_perception.arrays import Array
from bev_perception.datasets.nuscenes.classes import CLASSES
from bev_perception.errors import PerceptionError
from bev_perception.evaluation.boxes.box_file import SAME_INSTANT, BoxFile, read_boxes
from bev_perception.evaluation.boxes.records import (
    LONGEST_RANGE,
    within_range,
)
from bev_perception.evaluation.boxes.tally import BoxTally, Facts
from bev_perception.evaluation.boxes.worst_frames import WORST_FRAMES, draw_mistakes, mistakes
from bev_perception.sensors.stamps import SECOND


def score_files(truth_path: Path, found_path: Path, classes: Sequence[str] | None) -> BoxTally:
    """Without `classes`, nuScenes' ten are scored if the truth has no other, and else its own."""
    truth, found = read_boxes(truth_path, scored=False), read_boxes(found_path, scored=True)
    if len(frame_ids := truth.frame_ids | found.frame_ids) > 1:
        raise PerceptionError(f"the boxes must be in one frame, not in {sorted(frame_ids)}")
    classes = list(
        classes or (CLASSES if {*truth.labels} <= {*CLASSES} else sorted({*truth.labels}))
    )
    if truth.labels and not {*truth.labels} & {*classes}:
        raise PerceptionError(f"{truth_path} labels none of {', '.join(classes)}")

    partners = _partners(truth.stamps, found.stamps)
    paired = np.flatnonzero(partners >= 0)
    if not len(paired):
        raise PerceptionError(f"no stamp_ns of {found_path} is within 1 ms of one of {truth_path}")
    true_boxes, found_boxes = (
        _selected(truth, partners[paired], classes),
        _selected(found, paired, classes),
    )
    counts = mistakes(true_boxes, found_boxes, range(len(paired)))
    pictures = [
        draw_mistakes(
            int(found.stamps[paired[index]]),
            counts[index],
            (true_boxes[true_boxes["frame"] == index], found_boxes[found_boxes["frame"] == index]),
            classes,
            LONGEST_RANGE,
        )
        for index in np.argsort(-counts.sum(axis=1), kind="stable")[:WORST_FRAMES]
        if counts[index].any()
    ]
    facts = Facts(
        name=str(found_path),
        classes=classes,
        range=LONGEST_RANGE,
        frames=len(paired),
        unpaired_frames=len(found.stamps) - len(paired),
        unpaired_truth=len(truth.stamps) - len(paired),
        other_classes=sorted({*truth.labels, *found.labels} - {*classes}),
        pictures=pictures,
    )
    start = int(found.stamps.min())
    latencies = [((stamp - start) / SECOND, ms) for stamp, ms in sorted(found.latencies)]
    return BoxTally(facts, true_boxes, found_boxes, np.reshape(latencies, (-1, 2)))


def _partners(truth: Array, found: Array) -> Array:
    """For each found stamp, the index of the true one at the same instant, or -1."""
    order = np.argsort(truth)
    place = np.searchsorted(truth[order], found - SAME_INSTANT).clip(max=len(truth) - 1)
    return np.where(abs(truth[order[place]] - found) <= SAME_INSTANT, order[place], -1)


def _selected(file: BoxFile, frames: Array, classes: list[str]) -> Array:
    """The boxes of these frames and classes, numbered by their places in those lists."""
    new_frames = np.full(len(file.stamps), -1)
    new_frames[frames] = range(len(frames))
    new_labels = np.array([classes.index(n) if n in classes else -1 for n in file.labels], int)
    boxes = file.boxes
    boxes["frame"], boxes["label"] = new_frames[boxes["frame"]], new_labels[boxes["label"]]
    return within_range(boxes[(boxes["frame"] >= 0) & (boxes["label"] >= 0)], classes)
