"""Which poses of two models count as the same, for `quantize`."""

import numpy as np

from bev_perception.results.poses.poses import Pose
from bev_perception.seam.comparison import Comparison
from bev_perception.sensors.transforms import moved

_NEAR = 0.005
"""The most metres by which the corners of an object may differ on average."""


def _same_pose(one: Pose, other: Pose) -> bool:
    if one.object.name != other.object.name:
        return False
    # Only the centre of a symmetric object is in the same place in all its equivalent poses.
    points = one.object.box_centre[None] if one.object.symmetric else np.array(one.object.corners_m)
    offsets = moved(one.frame_from_object, points) - moved(other.frame_from_object, points)
    return bool(np.linalg.norm(offsets, axis=1).mean() < _NEAR)


POSE_COMPARISON = Comparison(
    "poses", lambda result: list(result.poses.poses), _same_pose, {"refine": False}
)
