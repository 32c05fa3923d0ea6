"""Reads and checks a JSON Lines file of boxes."""

import gzip
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Annotated, NamedTuple
from unicodedata import normalize

import numpy as np
from pydantic import Field, FiniteFloat, TypeAdapter, ValidationError
from typing_extensions import NotRequired, TypedDict

from bev_perception.arrays import Array
from bev_perception.datasets.nuscenes.classes import CLASSES
from bev_perception.errors import PerceptionError
from bev_perception.evaluation.boxes.records import SCORED_BOX, attribute_code
from bev_perception.sensors.stamps import SECOND

SAME_INSTANT = SECOND // 1000
"""The most by which the stamps of a result and of its ground truth may differ."""
_MOST_BOXES_PER_FRAME = 10_000
_LONGEST_LINE = 16 << 20
_UNKNOWN_VELOCITY = np.nan, np.nan
_Length = Annotated[FiniteFloat, Field(gt=0)]


class _Box(TypedDict):
    """The JSON of one box."""

    label: str
    center: tuple[FiniteFloat, FiniteFloat, FiniteFloat]
    size: tuple[_Length, _Length, _Length]
    yaw: FiniteFloat
    velocity: NotRequired[tuple[float, float] | None]
    score: NotRequired[Annotated[float, Field(ge=0, le=1)] | None]
    attribute: NotRequired[str | None]


class _Line(TypedDict):
    """The JSON of one frame."""

    stamp_ns: Annotated[int, Field(ge=0, lt=2**63)]
    frame_id: str
    boxes: Annotated[list[_Box], Field(max_length=_MOST_BOXES_PER_FRAME)]
    latency_ms: NotRequired[FiniteFloat]


class BoxFile(NamedTuple):
    """The contents of a file of boxes."""

    stamps: Array
    """The stamp of each frame, in the file's order."""
    frame_ids: set[str]
    labels: list[str]
    """The class names, in the order in which they first occur."""
    boxes: Array
    """SCORED_BOX records, whose `frame` indexes `stamps` and whose `label` indexes `labels`."""
    latencies: list[tuple[int, float]]
    """The stamp and the latency in milliseconds of each frame that states one."""


def read_boxes(path: Path, *, scored: bool) -> BoxFile:
    """Read a file of boxes, which may be gzipped. If `scored`, every box must have a score."""
    stamps: list[int] = []
    frame_ids = set()
    label_indices: dict[str, int] = {}
    boxes_by_frame = []
    latencies = []
    for line_number, line in _read_lines(path):
        boxes = _to_records(line["boxes"], label_indices)
        boxes["frame"] = len(stamps)
        lacks_score = scored and np.isnan(boxes["score"]).any()
        if lacks_score or np.isinf(boxes["velocity"]).any():
            raise PerceptionError(
                f"{path}, line {line_number}: a box has no score, or an infinite velocity"
            )
        stamps.append(line["stamp_ns"])
        frame_ids.add(line["frame_id"].strip("/ "))
        boxes_by_frame.append(boxes)
        if "latency_ms" in line:
            latencies.append((line["stamp_ns"], line["latency_ms"]))

    _check_stamps(path, stamps)
    labels = [_standard_spelling(label) for label in label_indices]
    return BoxFile(np.array(stamps), frame_ids, labels, np.concatenate(boxes_by_frame), latencies)


def _check_stamps(path: Path, stamps: list[int]) -> None:
    """Require at least one frame, and no two that could pair with one frame of another file."""
    if not stamps:
        raise PerceptionError(f"{path} holds no frame")
    ordered = np.sort(stamps)
    too_close = ordered[1:][np.diff(ordered) <= 2 * SAME_INSTANT]
    if len(too_close):
        raise PerceptionError(f"{path} has two frames within 2 ms of stamp_ns {too_close[0]}")


def _standard_spelling(label: str) -> str:
    """Return a label normalised and trimmed, and in lower case if it is one of nuScenes'."""
    label = normalize("NFKC", label).strip()
    return label.lower() if label.lower() in CLASSES else label


def _to_records(boxes: list[_Box], label_indices: dict[str, int]) -> Array:
    """Return boxes as SCORED_BOX records, and add their new labels to `label_indices`."""
    rows = (
        (*box["center"], *box["size"], box["yaw"], *(box.get("velocity") or _UNKNOWN_VELOCITY))
        for box in boxes
    )
    numbers = np.fromiter(chain.from_iterable(rows), float).reshape(-1, 9)
    records = np.zeros(len(boxes), SCORED_BOX)
    records["center"] = numbers[:, :3]
    records["size"] = numbers[:, 3:6]
    records["yaw"] = numbers[:, 6]
    records["velocity"] = numbers[:, 7:]
    records["score"] = np.array([box.get("score") for box in boxes], float)  # None becomes NaN.
    records["label"] = [label_indices.setdefault(box["label"], len(label_indices)) for box in boxes]
    records["attribute"] = [attribute_code(box.get("attribute") or "") for box in boxes]
    return records


def _read_lines(path: Path) -> Iterator[tuple[int, _Line]]:
    """Yield the number and the validated contents of each line that is not blank."""
    parse = TypeAdapter(_Line).validate_json
    open_file = gzip.open if path.suffix == ".gz" else open
    number = 0
    try:
        with open_file(path.expanduser(), "rt", encoding="utf-8-sig") as file:
            while text := file.readline(_LONGEST_LINE):
                number += 1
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
