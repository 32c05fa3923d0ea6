"""Reads objects' meshes through Open3D, and finds their surface points and keypoints."""

from collections.abc import Mapping
from math import isclose
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist

from bev_perception import extras
from bev_perception.arrays import Array
from bev_perception.errors import PerceptionError
from bev_perception.results.poses.objects import (
    BOX_CORNERS,
    KEYPOINTS,
    RigidObject,
    is_plausible_length,
)
from bev_perception.validation import validated

with extras.installed_by(extras.OPEN3D):
    import open3d

registration = open3d.pipelines.registration
"""Open3D's module of ICP, for code that should not import Open3D itself."""
MILLIMETRE = 0.001
_MESH_SUFFIXES = ".ply", ".obj", ".stl", ".off", ".gltf", ".glb", ".fbx"
_SURFACE_POINTS = 8000
_NORMAL_NEIGHBOURS = 10
_FEWEST_VERTICES = 4
_DIAMETER_POINTS = 2000
"""The number of well-spread points among which the two farthest apart are sought."""
_DECIMALS = 6
"""The decimals of a metre to which an object's description is rounded."""


def point_cloud(points: Array) -> Any:
    """Return points [point, xyz] as an Open3D cloud."""
    return open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points.astype(float)))


def cloud_with_normals(points: Array) -> Any:
    """Return points [point, xyz] as an Open3D cloud, with normals from their neighbours."""
    cloud = point_cloud(points)
    cloud.estimate_normals(open3d.geometry.KDTreeSearchParamKNN(_NORMAL_NEIGHBOURS))
    return cloud


def read_mesh(path: Path, metres_per_unit: float) -> Any:
    """Read a mesh, and scale it to metres. It may be vertices alone."""
    if not path.is_file():
        raise PerceptionError(f"{path} is not a file")
    with open3d.utility.VerbosityContextManager(open3d.utility.VerbosityLevel.Error):
        mesh = _read_every_face(path)
    vertices = np.asarray(mesh.vertices)
    if len(vertices) < _FEWEST_VERTICES or not np.isfinite(vertices).all():
        raise PerceptionError(f"{path} cannot be read as a mesh: give a whole PLY, OBJ or STL file")
    vertices *= metres_per_unit  # The array is a view, so this scales the mesh.
    length = np.ptp(vertices, axis=0).max()
    if not is_plausible_length(length):
        raise PerceptionError(
            f"{path} would be {length:g} m long in units of {metres_per_unit:g} m: check the units"
        )
    return mesh


def read_meshes(
    folder: Path, objects: Mapping[int, RigidObject], metres_per_unit: float
) -> dict[str, Any]:
    """Return each object's mesh by its name. Its file is NAME.* or, as in BOP, obj_ID.ply."""
    meshes = {}
    for object_id, rigid_object in objects.items():
        path = _mesh_path(folder, object_id, rigid_object.name)
        meshes[rigid_object.name] = read_mesh(path, metres_per_unit)
    return meshes


def surface_points(mesh: Any) -> Array:
    """Return points that are evenly spread over a mesh, or its vertices if it has no faces."""
    if not mesh.has_triangles():
        return np.array(mesh.vertices)
    open3d.utility.random.seed(0)
    return np.array(mesh.sample_points_uniformly(_SURFACE_POINTS).points)


def describe(path: Path, metres_per_unit: float, *, symmetric: bool) -> RigidObject:
    """Return the object of a mesh file, with its keypoints, its box and its diameter.

    As in the paper, keypoints are the farthest points of the surface, from the centre on.
    """
    mesh = read_mesh(path, metres_per_unit)
    box = mesh.get_axis_aligned_bounding_box()
    centre = box.get_center()
    size = box.get_extent()
    # Sampling starts at the first point, so the centre comes first and is no keypoint.
    candidates = point_cloud(np.vstack([centre, np.asarray(mesh.vertices), surface_points(mesh)]))
    keypoints = _farthest_points(candidates, KEYPOINTS + 1)[1:]
    spread_points = _farthest_points(candidates, min(_DIAMETER_POINTS, len(candidates.points)))
    values = {
        "name": path.stem,
        "symmetric": symmetric,
        "keypoints_m": keypoints.round(_DECIMALS).tolist(),
        "centre_m": centre.round(_DECIMALS).tolist(),
        "corners_m": (centre + BOX_CORNERS * size).round(_DECIMALS).tolist(),
        "radius_m": round(size.max() / 2, _DECIMALS),
        "diameter_m": round(pdist(spread_points).max(), _DECIMALS),
    }
    return validated(RigidObject, values, path)


def _read_every_face(path: Path) -> Any:
    """Return a file's mesh with its polygons as triangles, or an empty one if it is not whole."""
    mesh = open3d.io.read_triangle_mesh(str(path))
    if path.suffix.lower() == ".obj":
        # That reader leaves out an OBJ's polygons. The reader of models splits even concave ones.
        parts = [part.mesh for part in open3d.io.read_triangle_model(str(path)).meshes]
        whole = sum(parts, open3d.geometry.TriangleMesh())
        # It also reorders the triangles, on which the keypoints of trained models depend.
        same_area = isclose(mesh.get_surface_area(), whole.get_surface_area(), rel_tol=1e-6)
        return mesh if same_area else whole
    if path.suffix.lower() == ".ply" and not _is_whole_ply(path, mesh):
        return open3d.geometry.TriangleMesh()
    return mesh


def _is_whole_ply(path: Path, mesh: Any) -> bool:
    corners = np.asarray(mesh.triangles)
    if ((corners < 0) | (corners >= len(mesh.vertices))).any():
        return False
    # Only the tensor reader shows that a file ends early, by returning nothing.
    return not open3d.t.io.read_triangle_mesh(str(path)).is_empty()


def _mesh_path(folder: Path, object_id: int, name: str) -> Path:
    for path in sorted(folder.iterdir()):
        # Materials, textures and a CAD tool's own files often share the mesh's name.
        if path.stem == name and path.suffix.lower() in _MESH_SUFFIXES:
            return path
    return folder / f"obj_{object_id:06}.ply"


def _farthest_points(cloud: Any, count: int) -> Array:
    return np.asarray(cloud.farthest_point_down_sample(count).points)
