"""Draws one frame's boxes: projected into each camera's image, and seen from above."""

from collections.abc import Sequence
from math import ceil, tau

import cv2
import numpy as np

from bev_perception.arrays import Array
from bev_perception.drawing.palette import class_colour
from bev_perception.drawing.projection import SUBPIXEL_BITS, clipped, pixels
from bev_perception.drawing.text import write
from bev_perception.results.backdrop import backdrop
from bev_perception.results.boxes.detections import Box
from bev_perception.sensors.frame import Frame, View
from bev_perception.sensors.transforms import heading, inverse, level_pose, moved

_TILE_SIZE = 448, 252
"""The width and height in pixels at which each camera is shown."""
_MAP_SIDE = 2 * _TILE_SIZE[1]
"""The side in pixels of the view from above, which is as high as two rows of cameras."""
_FIRST_HEADING = 1.75
"""The heading in radians, just behind the left, from which cameras are laid out clockwise."""
_RING_METRES = 10

_BACKGROUND_COLOUR = 24, 26, 30
_RING_COLOUR = 58, 62, 70
_TRUTH_COLOUR = 105, 110, 120
_TEXT_COLOUR = 225, 225, 225

_VEHICLE = np.array([(2, 0), (-1.5, 1), (-1.5, -1)])
"""The corners in metres of the triangle that stands for the vehicle."""
_UNIT_CORNERS = np.array(
    [
        (0.5, 0.5, -0.5),
        (-0.5, 0.5, -0.5),
        (-0.5, -0.5, -0.5),
        (0.5, -0.5, -0.5),
        (0.5, 0.5, 0.5),
        (-0.5, 0.5, 0.5),
        (-0.5, -0.5, 0.5),
        (0.5, -0.5, 0.5),
    ]
)
"""The corners of a unit cube: round its bottom, and then round its top."""
_UPRIGHT_FACES = [[0, 1, 5, 4], [1, 2, 6, 5], [2, 3, 7, 6], [3, 0, 4, 7]]


def picture(frame: Frame, boxes: Sequence[Box], truth: Sequence[Box], radius: float) -> Array:
    """Return an RGB picture of the cameras with their boxes, beside the view from above.

    The upper row of cameras looks ahead and the lower one back, each as a panorama.
    """
    views = sorted(frame.present.values(), key=_clockwise_angle)
    tiles = [_camera_tile(view, boxes) for view in views]
    columns = ceil(len(frame.views) / 2)
    blank_tile = np.zeros_like(tiles[0])
    tiles += [blank_tile] * (2 * columns - len(views))
    cameras = np.vstack([np.hstack(tiles[:columns]), np.hstack(tiles[columns:])])
    return np.hstack([cameras, from_above(boxes, truth, radius)])


def from_above(boxes: Sequence[Box], truth: Sequence[Box], radius: float) -> Array:
    """Return an RGB picture of the ground out to `radius` metres, in which forward is up."""
    image = np.full((_MAP_SIDE, _MAP_SIDE, 3), _BACKGROUND_COLOUR, np.uint8)
    pixels_per_metre = _MAP_SIDE / 2 / radius

    def to_pixels(points: Array) -> Array:
        left_and_ahead = points[:, 1::-1]
        exact = _MAP_SIDE / 2 - pixels_per_metre * left_and_ahead
        return (exact * (1 << SUBPIXEL_BITS)).astype(np.int32)

    middle = _MAP_SIDE // 2, _MAP_SIDE // 2
    for metres in range(_RING_METRES, int(radius) + 1, _RING_METRES):
        cv2.circle(image, middle, round(metres * pixels_per_metre), _RING_COLOUR, 1, cv2.LINE_AA)
    _fill_polygon(image, to_pixels(_VEHICLE), _TEXT_COLOUR)
    for box in truth:
        _fill_polygon(image, to_pixels(_footprint(box)), _TRUTH_COLOUR)
    for box in boxes:
        colour = class_colour(box.label)
        _outline_polygon(image, to_pixels(_footprint(box)), colour)
        if box.velocity and box.moving:
            now = box.center[:2]
            in_a_second = np.add(now, box.velocity)
            tail, tip = to_pixels(np.array([now, in_a_second])).tolist()
            cv2.arrowedLine(image, tail, tip, colour, 1, cv2.LINE_AA, SUBPIXEL_BITS, tipLength=0.2)
    _write_legend(image, boxes, truth)
    return image


def _clockwise_angle(view: View) -> float:
    return (_FIRST_HEADING - heading(view.base_from_camera)) % tau


def _camera_tile(view: View, boxes: Sequence[Box]) -> Array:
    """Return a camera's image at the size of a tile, with the boxes drawn on it."""
    raw = backdrop(view.image)
    small = cv2.resize(raw.pixels, _TILE_SIZE, interpolation=cv2.INTER_AREA)
    tile = np.atleast_3d(small).take(raw.rgb_channels, axis=2)
    scale_x, scale_y = np.divide(_TILE_SIZE, raw.size)
    intrinsics = np.diag([scale_x, scale_y, 1]) @ view.intrinsics
    camera_from_base = inverse(view.base_from_camera)
    for box in boxes:
        corners = moved(camera_from_base, _corners(box))
        if corners[:, 2].max() <= 0:  # The whole box is behind the camera.
            continue
        for face in corners[_UPRIGHT_FACES]:
            visible_part = clipped(face)
            if len(visible_part):
                _outline_polygon(tile, pixels(visible_part, intrinsics), class_colour(box.label))
    return tile


def _write_legend(image: Array, boxes: Sequence[Box], truth: Sequence[Box]) -> None:
    labels = sorted({box.label for box in boxes})
    legend = [(label, class_colour(label)) for label in labels]
    if truth:
        legend.append(("truth", _TRUTH_COLOUR))
    for row, (text, colour) in enumerate(legend):
        write(image, text, (8, 18 + 16 * row), colour)
    write(image, f"rings: {_RING_METRES} m   arrows: 1 s", (8, _MAP_SIDE - 8), _TEXT_COLOUR)


def _corners(box: Box) -> Array:
    return moved(level_pose(box.yaw, box.center), _UNIT_CORNERS * box.size)


def _footprint(box: Box) -> Array:
    return _corners(box)[:4]


def _outline_polygon(image: Array, points: Array, colour: tuple[int, ...]) -> None:
    cv2.polylines(image, [points], True, colour, 1, cv2.LINE_AA, SUBPIXEL_BITS)


def _fill_polygon(image: Array, points: Array, colour: tuple[int, ...]) -> None:
    cv2.fillConvexPoly(image, points, colour, cv2.LINE_AA, SUBPIXEL_BITS)
