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
from bev_perception.evaluation.boxes.records import (
    SCORED_BOX,
    attribute_code,
)
from bev_perception.sensors.stamps import SECOND

MAX_BOXES = 10_000
"""In a frame."""
_LONGEST_LINE = 16 << 20
SAME_INSTANT = SECOND // 1000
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


class BoxFile(NamedTuple):
    stamps: Array
    frame_ids: set[str]
    labels: list[str]
    boxes: Array
    latencies: list[tuple[int, float]]


def read_boxes(path: Path, *, scored: bool) -> BoxFile:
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
    if len(twice := ordered[1:][np.diff(ordered) <= 2 * SAME_INSTANT]):
        raise PerceptionError(f"{path} has two frames within 2 ms of stamp_ns {twice[0]}")
    return BoxFile(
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
