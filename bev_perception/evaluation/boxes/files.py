"""Scores results in JSON Lines against ground truth in the same format."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bev_perception.arrays import Array
from bev_perception.datasets.nuscenes.classes import CLASSES
from bev_perception.errors import PerceptionError
from bev_perception.evaluation.boxes.box_file import SAME_INSTANT, BoxFile, read_boxes
from bev_perception.evaluation.boxes.records import LONGEST_RANGE, within_range
from bev_perception.evaluation.boxes.tally import BoxTally, Facts, Picture
from bev_perception.evaluation.boxes.worst_frames import WORST_FRAMES, draw_mistakes, mistakes
from bev_perception.sensors.stamps import SECOND


def score_files(truth_path: Path, results_path: Path, classes: Sequence[str] | None) -> BoxTally:
    """Pair the frames of two files by their stamps, and return the tally of their boxes.

    Without `classes`, nuScenes' ten are scored if the truth has no other, and else its own.
    """
    truth = read_boxes(truth_path, scored=False)
    results = read_boxes(results_path, scored=True)
    frame_ids = truth.frame_ids | results.frame_ids
    if len(frame_ids) > 1:
        raise PerceptionError(f"the boxes must be in one frame, not in {sorted(frame_ids)}")

    true_labels = set(truth.labels)
    classes = list(classes or _default_classes(true_labels))
    if true_labels and true_labels.isdisjoint(classes):
        raise PerceptionError(f"{truth_path} labels none of {', '.join(classes)}")

    partners = _partner_frames(truth.stamps, results.stamps)
    paired = np.flatnonzero(partners >= 0)
    if not len(paired):
        raise PerceptionError(
            f"no stamp_ns of {results_path} is within 1 ms of one of {truth_path}"
        )
    true_boxes = _select_boxes(truth, partners[paired], classes)
    detections = _select_boxes(results, paired, classes)

    facts = Facts(
        name=str(results_path),
        classes=classes,
        range=LONGEST_RANGE,
        frames=len(paired),
        unpaired_frames=len(results.stamps) - len(paired),
        unpaired_truth=len(truth.stamps) - len(paired),
        other_classes=sorted({*truth.labels, *results.labels} - set(classes)),
        pictures=_draw_worst_frames(true_boxes, detections, results.stamps[paired], classes),
    )
    return BoxTally(facts, true_boxes, detections, _latencies(results))


def _default_classes(true_labels: set[str]) -> Sequence[str]:
    return CLASSES if true_labels.issubset(CLASSES) else sorted(true_labels)


def _partner_frames(true_stamps: Array, result_stamps: Array) -> Array:
    """Return for each result's stamp the index of the true one at the same instant, or -1."""
    order = np.argsort(true_stamps)
    places = np.searchsorted(true_stamps[order], result_stamps - SAME_INSTANT)
    candidates = order[places.clip(max=len(true_stamps) - 1)]
    is_same_instant = abs(true_stamps[candidates] - result_stamps) <= SAME_INSTANT
    return np.where(is_same_instant, candidates, -1)


def _select_boxes(file: BoxFile, frames: Array, classes: list[str]) -> Array:
    """Return the boxes of these frames and classes that are within range.

    The file's boxes are renumbered in place, by the places of their frames and classes in these.
    """
    new_frames = np.full(len(file.stamps), -1)
    new_frames[frames] = range(len(frames))
    new_labels = np.array(
        [classes.index(name) if name in classes else -1 for name in file.labels], int
    )
    boxes = file.boxes
    boxes["frame"] = new_frames[boxes["frame"]]
    boxes["label"] = new_labels[boxes["label"]]
    is_selected = (boxes["frame"] >= 0) & (boxes["label"] >= 0)
    return within_range(boxes[is_selected], classes)


def _draw_worst_frames(
    truth: Array, detections: Array, stamps: Array, classes: Sequence[str]
) -> list[Picture]:
    """Draw the frames with the most mistakes, worst first. `stamps` has one for each frame."""
    counts = mistakes(truth, detections, range(len(stamps)))
    worst_first = np.argsort(-counts.sum(axis=1), kind="stable")
    pictures = []
    for frame in worst_first[:WORST_FRAMES]:
        if counts[frame].any():
            boxes = truth[truth["frame"] == frame], detections[detections["frame"] == frame]
            stamp = int(stamps[frame])
            pictures.append(draw_mistakes(stamp, counts[frame], boxes, classes, LONGEST_RANGE))
    return pictures


def _latencies(results: BoxFile) -> Array:
    """Return [frame, 2]: the seconds since the first frame, and the latency in milliseconds."""
    start = int(results.stamps.min())
    rows = [((stamp - start) / SECOND, ms) for stamp, ms in sorted(results.latencies)]
    return np.reshape(rows, (-1, 2))
