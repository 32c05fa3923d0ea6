"""Paints the ground of a drive from above: soil, the road and its markings."""

from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from bev_perception.arrays import Array
from bev_perception.drawing.projection import SUBPIXEL_BITS
from bev_perception.simulation.driving.world import LANE_WIDTH, REACH

_PIXELS_PER_METRE = 8
# These places across the road are in lane widths, to the left of the vehicle's path.
_ROAD_MIDDLE = 0.5
_SOLID_LINES = -1.5, _ROAD_MIDDLE, 2.5
_DASHED_LINES = -0.5, 1.5
_PAVEMENT_HALF_WIDTH = 2.7
_ASPHALT_HALF_WIDTH = 2.1
# These lengths are in points of the centre line, which lie a metre apart.
_DASH_POINTS = 4
_DASH_PERIOD = 8

_PAVEMENT_GREY = 150
_MARKING_GREY = 215
_NEUTRAL_GREY = 128
"""The grey of the grain that leaves the ground as it is."""
_GRAIN_TILE_SHAPE = 512, 512
_GRAIN_SCALES = (8, 9), (40, 6), (256, 5)
"""For each scale of noise, its cells across a tile and its standard deviation in grey levels."""


class Ground(NamedTuple):
    """An RGB picture of the ground from above, and its place in the world."""

    picture: Array
    odom_from_picture: Array
    """The 3 x 3 matrix that takes a pixel's column and row to x and y in metres."""


def paint_ground(centre_line: Array, light: Array, random: np.random.Generator) -> Ground:
    """Paint all the ground within reach of the vehicle's path, whose poses are `centre_line`."""
    corner = centre_line[:, :2].min(axis=0) - REACH
    extent = np.ptp(centre_line[:, :2], axis=0) + 2 * REACH
    width, height = (extent * _PIXELS_PER_METRE).astype(int)

    soil_colour = random.uniform((70, 90, 50), (150, 140, 100))
    asphalt_grey = random.uniform(65, 125)
    picture = np.full((height, width, 3), soil_colour * light, np.uint8)
    road = _RoadPainter(picture, centre_line, corner)
    road.paint_strip(_PAVEMENT_HALF_WIDTH, _PAVEMENT_GREY * light)
    road.paint_strip(_ASPHALT_HALF_WIDTH, asphalt_grey * light)
    road.paint_markings(_MARKING_GREY * light)

    odom_from_picture = np.diag([1 / _PIXELS_PER_METRE, 1 / _PIXELS_PER_METRE, 1])
    odom_from_picture[:2, 2] = corner
    return Ground(_with_grain(picture, random), odom_from_picture)


class _RoadPainter:
    """Paints along the road, on a picture whose first pixel lies at `corner`."""

    def __init__(self, picture: Array, centre_line: Array, corner: Array) -> None:
        self._picture = picture
        self._corner = corner
        self._positions = centre_line[:, :2]
        headings = centre_line[:, 2]
        self._leftward = np.column_stack([-np.sin(headings), np.cos(headings)])

    def paint_strip(self, half_width: float, colour: Array) -> None:
        """Fill this many lane widths on either side of the road's middle."""
        right_edge = self._line(_ROAD_MIDDLE - half_width)
        left_edge = self._line(_ROAD_MIDDLE + half_width)
        cross_sections = np.stack([right_edge, left_edge], axis=1)
        for start, end in pairwise(cross_sections):
            outline = np.concatenate([start, end[::-1]])
            cv2.fillConvexPoly(self._picture, outline, colour.tolist(), shift=SUBPIXEL_BITS)

    def paint_markings(self, colour: Array) -> None:
        lines = [self._line(left) for left in _SOLID_LINES]
        for left in _DASHED_LINES:
            line = self._line(left)
            starts = range(0, len(line), _DASH_PERIOD)
            lines += [line[start : start + _DASH_POINTS] for start in starts]
        cv2.polylines(
            self._picture,
            lines,
            isClosed=False,
            color=colour.tolist(),
            thickness=1,
            lineType=cv2.LINE_AA,
            shift=SUBPIXEL_BITS,
        )

    def _line(self, left: float) -> Array:
        """Return the fixed-point pixels of a line this many lane widths left of the path."""
        metres = self._positions + left * LANE_WIDTH * self._leftward - self._corner
        return (metres * _PIXELS_PER_METRE * (1 << SUBPIXEL_BITS)).astype(np.int32)


def _with_grain(picture: Array, random: np.random.Generator) -> Array:
    """Return the picture with grey noise added, from one tile that is mirrored all over it."""
    tile = np.zeros(_GRAIN_TILE_SHAPE, np.float32)
    for cells, deviation in _GRAIN_SCALES:
        noise = random.normal(0, deviation, (cells, cells)).astype(np.float32)
        tile += cv2.resize(noise, tile.shape, interpolation=cv2.INTER_CUBIC)
    grey_tile = (tile + _NEUTRAL_GREY).clip(0, 255).astype(np.uint8)
    rgb_tile = cv2.cvtColor(grey_tile, cv2.COLOR_GRAY2RGB)

    height, width = picture.shape[:2]
    grain = cv2.copyMakeBorder(rgb_tile, 0, height, 0, width, cv2.BORDER_REFLECT)
    return cv2.addWeighted(picture, 1, grain[:height, :width], 1, -_NEUTRAL_GREY)
