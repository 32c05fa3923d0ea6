"""Objects' meshes, through Open3D: their points, and keypoints for training on them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist

from bev_perception import extras
from bev_perception.arrays import Array
from bev_perception.errors import PerceptionError
from bev_perception.results.poses.objects import BOX_CORNERS, KEYPOINTS, SIZE_LIMITS, RigidObject
from bev_perception.validation import validated

with extras.installed_by(extras.OPEN3D):
    import open3d

registration = open3d.pipelines.registration
MILLIMETRE = 0.001
_SURFACE_POINTS = 8000


def point_cloud(points: Array) -> Any:
    return open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points.astype(float)))


def with_normals(points: Array) -> Any:
    cloud = point_cloud(points)
    cloud.estimate_normals(open3d.geometry.KDTreeSearchParamKNN(10))
    return cloud


def read_mesh(path: Path, metres_per_unit: float) -> Any:
    """In metres. It may be vertices alone."""
    if not path.is_file():
        raise PerceptionError(f"{path} is not a file")
    with open3d.utility.VerbosityContextManager(open3d.utility.VerbosityLevel.Error):
        mesh = open3d.io.read_triangle_mesh(str(path))
    vertices = np.asarray(mesh.vertices)
    if len(vertices) < 4 or not np.isfinite(vertices).all():
        raise PerceptionError(f"{path} cannot be read as a mesh: give a whole PLY, OBJ or STL file")
    vertices *= metres_per_unit
    if not SIZE_LIMITS[0] < (side := np.ptp(vertices, axis=0).max()) < SIZE_LIMITS[1]:
        raise PerceptionError(
            f"{path} would be {side:g} m long in units of {metres_per_unit:g} m: check the units"
        )
    return mesh


def surface_points(mesh: Any) -> Array:
    """Evenly spread, even if a face is large."""
    if not mesh.has_triangles():
        return np.array(mesh.vertices)
    open3d.utility.random.seed(0)
    return np.array(mesh.sample_points_uniformly(_SURFACE_POINTS).points)


def read_meshes(folder: Path, objects: Mapping[int, RigidObject], unit: float) -> dict[str, Any]:
    """By name. Each file is NAME.* or, as in BOP, obj_ID.ply."""
    meshes = {}
    for id, each in objects.items():
        named = (f for f in sorted(folder.iterdir()) if f.stem == each.name and f.suffix != ".mtl")
        meshes[each.name] = read_mesh(next(named, folder / f"obj_{id:06}.ply"), unit)
    return meshes


def describe(path: Path, metres_per_unit: float, *, symmetric: bool) -> RigidObject:
    """As in the paper, keypoints are the farthest points of the surface, from the centre on."""
    mesh = read_mesh(path, metres_per_unit)
    box, points = mesh.get_axis_aligned_bounding_box(), np.asarray(mesh.vertices)
    centre, size = box.get_center(), box.get_extent()
    candidates = point_cloud(np.vstack([centre, points, surface_points(mesh)]))
    sampled = np.asarray(candidates.farthest_point_down_sample(KEYPOINTS + 1).points)
    outer = np.asarray(
        candidates.farthest_point_down_sample(min(2000, len(candidates.points))).points
    )
    values = {
        "name": path.stem,
        "symmetric": symmetric,
        "keypoints_m": sampled[1:].round(6).tolist(),
        "centre_m": centre.round(6).tolist(),
        "corners_m": (centre + BOX_CORNERS * size).round(6).tolist(),
        "radius_m": round(size.max() / 2, 6),
        "diameter_m": round(pdist(outer).max(), 6),
    }
    return validated(RigidObject, values, path)
