"""The report's line charts, laid out in the coordinates of its SVG."""

from collections.abc import Sequence
from math import ceil, floor, log10
from typing import NamedTuple

from bev_perception.arrays import Array

WIDTH = 400
HEIGHT = 240
Tick = tuple[float, str]
"""A place on an axis, and its text."""


class Line(NamedTuple):
    """One named line of a chart. Its colour is as CSS writes it."""

    name: str
    colour: str
    x: Array
    y: Array


class Chart:
    """Lines over axes that start at zero. The template page.jinja draws it."""

    def __init__(self, title: str, x_label: str, y_label: str, lines: Sequence[Line]) -> None:
        self.title = title
        self.x_label = x_label
        self.y_label = y_label
        self.lines = lines
        self._x_values = _round_numbers(max(line.x.max(initial=0) for line in lines))
        self._y_values = _round_numbers(max(line.y.max(initial=0) for line in lines))

    def x_ticks(self) -> list[Tick]:
        end = self._x_values[-1]
        return [(round(WIDTH * value / end, 1), f"{value:g}") for value in self._x_values]

    def y_ticks(self) -> list[Tick]:
        end = self._y_values[-1]
        return [(round(HEIGHT * (1 - value / end), 1), f"{value:g}") for value in self._y_values]

    def points(self, line: Line) -> list[tuple[float, float]]:
        x = WIDTH * line.x / self._x_values[-1]
        y = HEIGHT * (1 - line.y / self._y_values[-1])
        return list(zip(x.round(1).tolist(), y.round(1).tolist(), strict=True))


def _round_numbers(highest: float) -> list[float]:
    """Return up to seven round numbers from zero to at least the highest value."""
    if highest <= 1e-9:
        highest = 1
    unit = 10.0 ** floor(log10(highest / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor * 6 >= highest)
    return [step * index for index in range(ceil(highest / step - 1e-9) + 1)]
