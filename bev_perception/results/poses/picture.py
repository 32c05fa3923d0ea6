"""Draws each pose's box, axes and score on the colour image of an RGB-D frame."""

from collections.abc import Sequence
from itertools import combinations

import cv2
import numpy as np

from bev_perception.arrays import Array, Transform
from bev_perception.drawing.palette import AXIS_COLOURS, class_colour
from bev_perception.drawing.projection import SUBPIXEL_BITS, pixels
from bev_perception.drawing.text import write
from bev_perception.results.backdrop import backdrop
from bev_perception.results.poses.objects import BOX_CORNERS
from bev_perception.results.poses.poses import Pose
from bev_perception.sensors.rgbd import RgbdFrame
from bev_perception.sensors.transforms import inverse, moved

_WIDTH = 960
_NEAREST_M = 0.02
"""The least depth of its box and axes at which a pose is drawn."""
_BOX_EDGES = [
    (start, end) for start, end in combinations(range(8), 2) if (start ^ end).bit_count() == 1
]
"""The pairs of BOX_CORNERS that an edge joins, whose indices differ in one bit."""
_AXIS_POINTS = np.eye(4, 3)
"""The tips of the unit x, y and z axes, and then the origin."""


def pose_picture(frame: RgbdFrame, poses: Sequence[Pose]) -> Array:
    """Return the frame's colour image as RGB, with the poses drawn on it."""
    raw = backdrop(frame.colour)
    raw_width, raw_height = raw.size
    even_height = max(2 * round(_WIDTH * raw_height / raw_width / 2), 2)
    resized = cv2.resize(raw.pixels, (_WIDTH, even_height), interpolation=cv2.INTER_AREA)
    image = np.atleast_3d(resized).take(raw.rgb_channels, axis=2)
    intrinsics = np.diag([_WIDTH / raw_width, even_height / raw_height, 1]) @ frame.intrinsics

    if frame.frame_from_optical is None:
        optical_from_frame = np.eye(4)
    else:
        optical_from_frame = inverse(frame.frame_from_optical)
    for pose in reversed(poses):  # The best is drawn last, on top.
        _draw_pose(image, pose, optical_from_frame, intrinsics)
    return image


def _draw_pose(image: Array, pose: Pose, optical_from_frame: Transform, intrinsics: Array) -> None:
    size = pose.object.size
    corners = pose.object.box_centre + BOX_CORNERS * size
    axis_points = _AXIS_POINTS * size.min()
    optical_from_object = optical_from_frame @ pose.frame_from_object
    points = moved(optical_from_object, np.vstack([corners, axis_points]))
    if points[:, 2].min() < _NEAREST_M:
        return

    projected = pixels(points, intrinsics)
    colour = class_colour(pose.object.name)
    _draw_lines(image, list(projected[_BOX_EDGES, :]), colour)
    *tips, origin = projected[len(corners) :]
    for tip, axis_colour in zip(tips, AXIS_COLOURS, strict=True):
        _draw_lines(image, [np.array([origin, tip])], axis_colour)

    left, top = (projected.min(axis=0) >> SUBPIXEL_BITS).tolist()
    text_corner = max(left, 2), max(top - 6, 14)  # It stays inside the left and upper edges.
    write(image, f"{pose.id} {pose.score:.2f}", text_corner, colour)


def _draw_lines(image: Array, lines: list[Array], colour: Sequence[int]) -> None:
    cv2.polylines(image, lines, False, colour, 2, cv2.LINE_AA, SUBPIXEL_BITS)
