"""One RGB-D frame's colour, with each pose's box, axes and score."""

from collections.abc import Sequence

import cv2
import numpy as np

from bev_perception.arrays import Array
from bev_perception.drawing.palette import AXIS_COLOURS, class_colour
from bev_perception.drawing.projection import SUBPIXEL_BITS, pixels
from bev_perception.drawing.text import write
from bev_perception.results.backdrop import backdrop
from bev_perception.results.poses.objects import BOX_CORNERS
from bev_perception.results.poses.poses import Pose
from bev_perception.sensors.rgbd import RgbdFrame
from bev_perception.sensors.transforms import inverse, moved

_WIDTH, _NEAR = 960, 0.02
_EDGES = [(a, a | bit) for a in range(8) for bit in (1, 2, 4) if not a & bit]


def pose_picture(frame: RgbdFrame, poses: Sequence[Pose]) -> Array:
    """RGB."""
    raw = backdrop(frame.colour)
    size = _WIDTH, max(2 * round(_WIDTH * raw.size[1] / raw.size[0] / 2), 2)
    resized = cv2.resize(raw.pixels, size, interpolation=cv2.INTER_AREA)
    image = np.atleast_3d(resized).take(raw.rgb_channels, axis=2)
    intrinsics = np.diag([*np.divide(size, raw.size), 1]) @ frame.intrinsics
    turn = frame.frame_from_optical
    optical_from_frame = np.eye(4) if turn is None else inverse(turn)

    for pose in reversed(poses):
        kind, colour = pose.object, class_colour(pose.object.name)
        box, axes = kind.box_centre + BOX_CORNERS * kind.size, np.eye(4, 3) * kind.size.min()
        points = moved(optical_from_frame @ pose.frame_from_object, np.vstack([box, axes]))
        if points[:, 2].min() < _NEAR:
            continue
        seen = pixels(points, intrinsics)
        lines = [(_EDGES, colour), *(([(11, 8 + i)], each) for i, each in enumerate(AXIS_COLOURS))]
        for ends, rgb in lines:
            cv2.polylines(image, list(seen[ends, :]), False, rgb, 2, cv2.LINE_AA, SUBPIXEL_BITS)
        left, top = (seen.min(axis=0) >> SUBPIXEL_BITS).tolist()
        write(image, f"{pose.id} {pose.score:.2f}", (max(left, 2), max(top - 6, 14)), colour)
    return image
