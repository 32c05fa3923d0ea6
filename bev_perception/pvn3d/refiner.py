"""Refines poses by Open3D's ICP, from the points seen to the object's surface."""

import numpy as np

from bev_perception.arrays import Array
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.pvn3d.surfaces import read_surfaces
from bev_perception.results.poses.meshes import cloud_with_normals, point_cloud, registration
from bev_perception.results.poses.poses import Pose
from bev_perception.sensors.transforms import inverse, moved

_REACH = 0.01
"""A point counts only within this many metres of the surface."""
_LARGEST_SHIFT = 3 * _REACH
"""A correction that moves a corner of the object by this many metres is refused."""


class Refiner:
    """Point-to-plane ICP against the surfaces in a model folder."""

    def __init__(self, model: ModelFolder) -> None:
        self._surfaces = {
            name: cloud_with_normals(xyz) for name, xyz in read_surfaces(model).items()
        }

    def __call__(self, pose: Pose, points: Array) -> Pose:
        """Return the pose that fits the points best. They are in the frame of the given pose."""
        object_from_frame = inverse(pose.frame_from_object)
        seen = point_cloud(moved(object_from_frame, points))
        surface = self._surfaces[pose.object.name]
        method = registration.TransformationEstimationPointToPlane(registration.TukeyLoss(_REACH))
        icp = registration.registration_icp(seen, surface, _REACH, estimation_method=method)
        surface_from_seen = icp.transformation

        # One flat face, or a cylinder, lets ICP slide without limit. The votes know better.
        corners = np.array(pose.object.corners_m)
        shift = np.linalg.norm(moved(surface_from_seen, corners) - corners, axis=1).max()
        if shift < _LARGEST_SHIFT:
            refined = pose.frame_from_object @ inverse(surface_from_seen)
            return pose._replace(frame_from_object=refined)
        return pose
