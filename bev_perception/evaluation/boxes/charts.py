"""The report's line charts, laid out in the coordinates of its SVG."""

from collections.abc import Iterator, Sequence
from math import ceil, floor, log10
from typing import NamedTuple

import numpy as np

from bev_perception.arrays import Array
from bev_perception.drawing.palette import class_colour
from bev_perception.evaluation.boxes.evaluation import Evaluation
from bev_perception.evaluation.boxes.metrics import MATCH_DISTANCES, RECALLS, pair_errors
from bev_perception.evaluation.boxes.records import distances
from bev_perception.evaluation.boxes.worst_frames import confident_matches

WIDTH, HEIGHT = 400, 240
_BLUE, _RED = "rgb(40, 110, 200)", "rgb(220, 90, 50)"
_LEAST_IN_BIN = 3


class Line(NamedTuple):
    name: str
    colour: str
    x: Array
    y: Array


class Chart:
    def __init__(self, title: str, x_label: str, y_label: str, lines: Sequence[Line]) -> None:
        self.title, self.x_label, self.y_label, self.lines = title, x_label, y_label, lines
        self._x_ticks = _ticks(max(line.x.max(initial=0) for line in lines))
        self._y_ticks = _ticks(max(line.y.max(initial=0) for line in lines))

    def x_ticks(self) -> list[tuple[float, str]]:
        return [(round(WIDTH * t / self._x_ticks[-1], 1), f"{t:g}") for t in self._x_ticks]

    def y_ticks(self) -> list[tuple[float, str]]:
        return [(round(HEIGHT * (1 - t / self._y_ticks[-1]), 1), f"{t:g}") for t in self._y_ticks]

    def points(self, line: Line) -> list[tuple[float, float]]:
        x, y = WIDTH * line.x / self._x_ticks[-1], HEIGHT * (1 - line.y / self._y_ticks[-1])
        return list(zip(x.round(1).tolist(), y.round(1).tolist(), strict=True))


def precision_charts(evaluation: Evaluation) -> Iterator[Chart]:
    for distance in MATCH_DISTANCES:
        lines = [
            Line(name, f"rgb{class_colour(name)}", RECALLS, score.precisions[distance])
            for name, score in evaluation.scores.items()
        ]
        yield Chart(
            f"Precision and recall, matching within {distance:g} m", "Recall", "Precision", lines
        )


def error_charts(evaluation: Evaluation) -> Iterator[Chart]:
    found, partners = confident_matches(evaluation.truth, evaluation.detections)
    truth = evaluation.truth[partners[partners >= 0]]
    errors, speeds = pair_errors(truth, found[partners >= 0]), np.hypot(*truth["velocity"].T)
    lines = _spread(distances(truth), errors["ATE"], 10, _LEAST_IN_BIN)
    yield Chart("Position error against distance", "Distance (m)", "Error (m)", lines)
    lines = _spread(speeds, errors["AVE"], 10, _LEAST_IN_BIN)
    yield Chart("Velocity error against speed", "True speed (m/s)", "Error (m/s)", lines)


def latency_charts(evaluation: Evaluation) -> Iterator[Chart]:
    timed = [card.latencies for card in evaluation.cards if len(card.latencies)]
    if timed:
        starts = np.cumsum([0, *(each[:, 0].max() for each in timed)])
        seconds = np.concatenate([each[:, 0] + s for each, s in zip(timed, starts, strict=False)])
        lines = _spread(seconds, np.concatenate(timed)[:, 1], 100, 1, ("highest", 100))
        yield Chart("Latency over time", "Recording, one after another (s)", "Latency (ms)", lines)


def _spread(
    x: Array, y: Array, bins: int, least: int, upper: tuple[str, int] = ("90th percentile", 90)
) -> list[Line]:
    """The median and an upper percentile of y, in equal bins of x."""
    x, y = x[np.isfinite(x + y)], y[np.isfinite(x + y)]
    places = np.digitize(x, np.linspace(0, x.max(initial=0), bins + 1)[1:-1])
    filled = [places == index for index in np.flatnonzero(np.bincount(places) >= least)]
    centres = np.array([x[inside].mean() for inside in filled])
    return [
        Line(name, colour, centres, np.array([np.percentile(y[inside], q) for inside in filled]))
        for (name, q), colour in ((upper, _RED), (("median", 50), _BLUE))
    ]


def _ticks(highest: float) -> list[float]:
    """Round numbers from zero to at least that."""
    highest = highest if highest > 1e-9 else 1
    unit = 10.0 ** floor(log10(highest / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor * 6 >= highest)
    return [step * index for index in range(ceil(highest / step - 1e-9) + 1)]
