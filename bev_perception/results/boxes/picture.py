"""One frame's results: the camera views with projected boxes, beside a view from above."""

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

_TILE = 448, 252
_SIDE = 2 * _TILE[1]
_BACKGROUND, _RING, _TRUTH, _TEXT = (24, 26, 30), (58, 62, 70), (105, 110, 120), (225, 225, 225)
_CORNERS = (
    np.array([(x, y, z) for z in (-1, 1) for x, y in ((1, 1), (-1, 1), (-1, -1), (1, -1))]) / 2
)
_SIDES = [[0, 1, 5, 4], [1, 2, 6, 5], [2, 3, 7, 6], [3, 0, 4, 7]]


def picture(frame: Frame, boxes: Sequence[Box], truth: Sequence[Box], radius: float) -> Array:
    """RGB. The upper row looks ahead and the lower one back, each as a panorama."""
    columns = ceil(len(frame.views) / 2)
    # Clockwise from just behind the left, so the first half is the front.
    views = sorted(frame.present.values(), key=lambda v: (1.75 - heading(v.base_from_camera)) % tau)
    tiles = [_camera_tile(view, boxes) for view in views]
    tiles += [np.zeros_like(tiles[0])] * (2 * columns - len(views))
    cameras = np.vstack([np.hstack(tiles[:columns]), np.hstack(tiles[columns:])])
    return np.hstack([cameras, from_above(boxes, truth, radius)])


def _corners(box: Box) -> Array:
    return moved(level_pose(box.yaw, box.center), _CORNERS * box.size)


def _outline(image: Array, points: Array, colour: tuple[int, ...]) -> None:
    cv2.polylines(image, [points], True, colour, 1, cv2.LINE_AA, SUBPIXEL_BITS)


def _camera_tile(view: View, boxes: Sequence[Box]) -> Array:
    raw = backdrop(view.image)
    small = cv2.resize(raw.pixels, _TILE, interpolation=cv2.INTER_AREA)
    tile = np.atleast_3d(small).take(raw.rgb_channels, axis=2)
    intrinsics = np.diag([*np.divide(_TILE, raw.size), 1]) @ view.intrinsics
    camera_from_base = inverse(view.base_from_camera)
    for box in boxes:
        corners = moved(camera_from_base, _corners(box))
        if corners[:, 2].max() > 0:
            for side in filter(len, map(clipped, corners[_SIDES])):
                _outline(tile, pixels(side, intrinsics), class_colour(box.label))
    return tile


def from_above(boxes: Sequence[Box], truth: Sequence[Box], radius: float) -> Array:
    image, scale = np.full((_SIDE, _SIDE, 3), _BACKGROUND, np.uint8), _SIDE / 2 / radius

    def place(points: Array) -> Array:
        """Forward is up."""
        return ((_SIDE / 2 - scale * points[:, 1::-1]) * (1 << SUBPIXEL_BITS)).astype(np.int32)

    for metres in range(10, int(radius) + 1, 10):
        cv2.circle(image, (_SIDE // 2, _SIDE // 2), round(metres * scale), _RING, 1, cv2.LINE_AA)
    vehicle = place(np.array([(2, 0), (-1.5, 1), (-1.5, -1)]))
    cv2.fillConvexPoly(image, vehicle, _TEXT, cv2.LINE_AA, SUBPIXEL_BITS)
    for box in truth:
        cv2.fillConvexPoly(image, place(_corners(box)[:4]), _TRUTH, cv2.LINE_AA, SUBPIXEL_BITS)
    for box in boxes:
        _outline(image, place(_corners(box)[:4]), class_colour(box.label))
        if box.velocity and box.moving:
            tail, tip = place(np.cumsum([box.center[:2], box.velocity], axis=0)).tolist()
            cv2.arrowedLine(
                image, tail, tip, class_colour(box.label), 1, cv2.LINE_AA, SUBPIXEL_BITS, 0.2
            )
    legend = [(name, class_colour(name)) for name in sorted({box.label for box in boxes})]
    for row, (name, colour) in enumerate(legend + [("truth", _TRUTH)] * bool(truth)):
        write(image, name, (8, 18 + 16 * row), colour)
    write(image, "rings: 10 m   arrows: 1 s", (8, _SIDE - 8), _TEXT)
    return image
