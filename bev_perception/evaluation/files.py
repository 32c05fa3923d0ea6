"""Scores results in JSON Lines against ground truth in the same format."""

import gzip
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Annotated, NamedTuple
from unicodedata import normalize

import numpy as np
from pydantic import Field, FiniteFloat, TypeAdapter, ValidationError
from typing_extensions import NotRequired, TypedDict

from bev_perception.arrays import Array
from bev_perception.errors import PerceptionError
from bev_perception.evaluation.records import (
    LONGEST_RANGE,
    SCORED_BOX,
    attribute_code,
    within_range,
)
from bev_perception.evaluation.scorecard import Facts, Scorecard
from bev_perception.evaluation.worst_frames import WORST_FRAMES, drawn, mistakes
from bev_perception.nuscenes.classes import CLASSES
from bev_perception.sensors.stamps import SECOND

MAX_BOXES = 10_000
"""In a frame."""
_LONGEST_LINE = 16 << 20
_SAME_INSTANT = SECOND // 1000
_Length = Annotated[FiniteFloat, Field(gt=0)]


class _Box(TypedDict):
    label: str
    center: tuple[FiniteFloat, FiniteFloat, FiniteFloat]
    size: tuple[_Length, _Length, _Length]
    yaw: FiniteFloat
    velocity: NotRequired[tuple[float, float] | None]
    score: NotRequired[Annotated[float, Field(ge=0, le=1)] | None]
    attribute: NotRequired[str | None]


class _Line(TypedDict):
    stamp_ns: Annotated[int, Field(ge=0, lt=2**63)]
    frame_id: str
    boxes: Annotated[list[_Box], Field(max_length=MAX_BOXES)]
    latency_ms: NotRequired[FiniteFloat]


class _File(NamedTuple):
    stamps: Array
    frame_ids: set[str]
    labels: list[str]
    boxes: Array
    latencies: list[tuple[int, float]]


def score_files(truth_path: Path, found_path: Path, classes: Sequence[str] | None) -> Scorecard:
    """Without `classes`, nuScenes' ten are scored if the truth has no other, and else its own."""
    truth, found = _read(truth_path, scored=False), _read(found_path, scored=True)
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
        drawn(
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
    return Scorecard(facts, true_boxes, found_boxes, np.reshape(latencies, (-1, 2)))


def _partners(truth: Array, found: Array) -> Array:
    """For each found stamp, the index of the true one at the same instant, or -1."""
    order = np.argsort(truth)
    place = np.searchsorted(truth[order], found - _SAME_INSTANT).clip(max=len(truth) - 1)
    return np.where(abs(truth[order[place]] - found) <= _SAME_INSTANT, order[place], -1)


def _selected(file: _File, frames: Array, classes: list[str]) -> Array:
    """The boxes of these frames and classes, numbered by their places in those lists."""
    new_frames = np.full(len(file.stamps), -1)
    new_frames[frames] = range(len(frames))
    new_labels = np.array([classes.index(n) if n in classes else -1 for n in file.labels], int)
    boxes = file.boxes
    boxes["frame"], boxes["label"] = new_frames[boxes["frame"]], new_labels[boxes["label"]]
    return within_range(boxes[(boxes["frame"] >= 0) & (boxes["label"] >= 0)], classes)


def _read(path: Path, *, scored: bool) -> _File:
    frame_ids, arrays, latencies = set(), [], []
    stamps: list[int] = []
    labels: dict[str, int] = {}
    for number, line in _lines(path):
        boxes = np.zeros(len(line["boxes"]), SCORED_BOX)
        _fill(boxes, line["boxes"], labels)
        boxes["frame"] = len(stamps)
        if np.isinf(boxes["velocity"]).any() or (scored and np.isnan(boxes["score"]).any()):
            raise PerceptionError(
                f"{path}, line {number}: a box has no score, or an infinite velocity"
            )
        stamps.append(line["stamp_ns"])
        frame_ids.add(line["frame_id"].strip("/ "))
        arrays.append(boxes)
        if "latency_ms" in line:
            latencies.append((line["stamp_ns"], line["latency_ms"]))
    if not stamps:
        raise PerceptionError(f"{path} holds no frame")
    ordered = np.sort(stamps)
    if len(twice := ordered[1:][np.diff(ordered) <= 2 * _SAME_INSTANT]):
        raise PerceptionError(f"{path} has two frames within 2 ms of stamp_ns {twice[0]}")
    return _File(
        np.array(stamps), frame_ids, list(map(_spelt, labels)), np.concatenate(arrays), latencies
    )


def _spelt(label: str) -> str:
    """The names of nuScenes are known in any case."""
    label = normalize("NFKC", label).strip()
    return label.lower() if label.lower() in CLASSES else label


def _fill(array: Array, boxes: list[_Box], labels: dict[str, int]) -> None:
    unknown = np.nan, np.nan
    rows = ((*b["center"], *b["size"], b["yaw"], *(b.get("velocity") or unknown)) for b in boxes)
    numbers = np.fromiter(chain.from_iterable(rows), float).reshape(-1, 9)
    array["center"], array["size"], array["velocity"] = (
        numbers[:, :3],
        numbers[:, 3:6],
        numbers[:, 7:],
    )
    array["yaw"], array["score"] = numbers[:, 6], np.array([b.get("score") for b in boxes], float)
    array["label"] = [labels.setdefault(box["label"], len(labels)) for box in boxes]
    array["attribute"] = [attribute_code(box.get("attribute") or "") for box in boxes]


def _lines(path: Path) -> Iterator[tuple[int, _Line]]:
    parse, opener = TypeAdapter(_Line).validate_json, gzip.open if path.suffix == ".gz" else open
    number = 0
    try:
        with opener(path.expanduser(), "rt", encoding="utf-8-sig") as file:
            for number, text in enumerate(iter(lambda: file.readline(_LONGEST_LINE), ""), 1):
                if len(text) == _LONGEST_LINE:
                    raise PerceptionError(f"{path}, line {number}: a line may hold 16 MiB")
                if text.strip():
                    yield number, parse(text)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "one frame a line is expected"
        raise PerceptionError(f"{path}, line {number}: {place}: {fault['msg']}") from error
    except (UnicodeError, EOFError, gzip.BadGzipFile) as error:
        raise PerceptionError(f"{path} is no whole file of UTF-8 text: {error}") from error
