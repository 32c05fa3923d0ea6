"""Refines poses by Open3D's ICP, from the points seen to the object's surface."""

import numpy as np

from bev_perception.arrays import Array
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.pvn3d.surfaces import read_surfaces
from bev_perception.results.poses.meshes import point_cloud, registration, with_normals
from bev_perception.results.poses.poses import Pose
from bev_perception.sensors.transforms import inverse, moved

_REACH = 0.01


class Refiner:
    def __init__(self, model: ModelFolder) -> None:
        self._surfaces = {name: with_normals(xyz) for name, xyz in read_surfaces(model).items()}

    def __call__(self, pose: Pose, points: Array) -> Pose:
        seen = point_cloud(moved(inverse(pose.frame_from_object), points))
        method = registration.TransformationEstimationPointToPlane(registration.TukeyLoss(_REACH))
        surface = self._surfaces[pose.object.name]
        correction = registration.registration_icp(seen, surface, _REACH, estimation_method=method)
        corners = np.array(pose.object.corners_m)
        shift = np.linalg.norm(moved(correction.transformation, corners) - corners, axis=1).max()
        # One flat face, or a cylinder, lets ICP slide without limit. The votes know better.
        if not shift < 3 * _REACH:
            return pose
        refined = pose.frame_from_object @ inverse(correction.transformation)
        return pose._replace(frame_from_object=refined)
