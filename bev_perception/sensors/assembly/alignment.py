"""Whether depth is aligned to the colour, and if not, how its camera stands to the colour's."""

from dataclasses import replace
from itertools import product
from math import cos, radians
from typing import Any

import numpy as np

from bev_perception.arrays import Transform
from bev_perception.errors import InputError, SetupError
from bev_perception.sensors.cameras.camera import camera_from_info
from bev_perception.sensors.depth import depth_from_message
from bev_perception.sensors.stamps import frame_of
from bev_perception.sensors.tf.transform_tree import TransformTree
from bev_perception.sensors.topics import CameraTopics, sibling_info_topic

_SAME_VIEW = 0.01
"""The share of a view's longer side by which an edge of the same view may be off."""
_MOST_DEGREES = 45
"""The largest angle between the axes of two cameras that see the same objects."""
_LONGEST_BASELINE = 2
"""The most metres between two such cameras."""


def with_depth_info(colour: CameraTopics, depth: CameraTopics) -> CameraTopics:
    """Return the depth's topics with the CameraInfo beside them, unless that is the colour's."""
    info = sibling_info_topic(depth.image)
    return depth if info == colour.info else replace(depth, info=info)


def is_aligned(colour: Any, colour_info: Any, depth: Any, depth_info: Any | None) -> bool:
    """Tell from the messages of two cameras whether the depth shows the colour's view.

    Depth in the colour's frame does, unless a CameraInfo of these very images says otherwise.
    """
    colour_frames = "", frame_of(colour), frame_of(colour_info)
    if frame_of(depth) not in colour_frames:
        return False
    if depth_info is None:
        return True
    if frame_of(depth_info) not in colour_frames:
        # A driver that has aligned the images may still send the calibration of its sensor.
        return bool(frame_of(depth))
    views = product(_views(colour_info), _views(depth_info))
    has_same_view = any(_is_same_view(*pair) for pair in views)
    # Both cameras of a stereo pair may name the first one's frame, in which the depth is measured.
    is_second_of_pair = colour_info.p[3] != 0 and depth_info.p[3] == 0
    return (has_same_view and not is_second_of_pair) or not _describes(depth_info, depth)


def colour_from_depth(
    tree: TransformTree, colour_frame: str, depth_frame: str, stamp: int
) -> Transform:
    """Return the pose between two optical frames, and refuse one that leaves no shared view."""
    # With the root as the vehicle, every link is a mounting, which holds if it is constant.
    root = tree.lineage(colour_frame)[-1]
    pose = tree.lookup(colour_frame, depth_frame, stamp, vehicle=root)
    if pose[2, 2] < cos(radians(_MOST_DEGREES)):
        raise SetupError(
            f"TF has the z axes of {depth_frame!r} and {colour_frame!r} more than "
            f"{_MOST_DEGREES}° apart: give the depth and the colour their cameras' optical frames"
        )
    if np.linalg.norm(pose[:3, 3]) > _LONGEST_BASELINE:
        raise SetupError(
            f"TF has {depth_frame!r} more than {_LONGEST_BASELINE} m from {colour_frame!r}: "
            "publish that transform in metres, or use the depth of the same camera"
        )
    return pose


def _views(info: Any) -> list[tuple[float, ...]]:
    """Return the tangents of the left, right, top and bottom edges, by K and by P."""
    left = info.roi.x_offset - 0.5
    top = info.roi.y_offset - 0.5
    right = left + (info.roi.width or info.width)
    bottom = top + (info.roi.height or info.height)
    k = info.k.tolist()
    p = info.p.tolist()
    return [
        ((left - cx) / fx, (right - cx) / fx, (top - cy) / fy, (bottom - cy) / fy)
        for fx, cx, fy, cy in ((k[0], k[2], k[4], k[5]), (p[0], p[2], p[5], p[6]))
        if fx > 0 and fy > 0
    ]


def _is_same_view(view: tuple[float, ...], other: tuple[float, ...]) -> bool:
    left, right, top, bottom = view
    tolerance = _SAME_VIEW * max(right - left, bottom - top)
    return all(abs(a - b) <= tolerance for a, b in zip(view, other, strict=True))


def _describes(info: Any, depth: Any) -> bool:
    """Tell whether a CameraInfo is a usable calibration for images of the depth's size."""
    try:
        camera = camera_from_info(info, "", rectified=True)
        return camera.size == depth_from_message(depth, "").size
    except InputError:
        return False
