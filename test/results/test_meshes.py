"""Meshes as CAD tools save them have their whole surface."""

from types import SimpleNamespace

import numpy as np
import pytest

from bev_perception.errors import PerceptionError

pytest.importorskip("open3d")
from bev_perception.results.poses.meshes import read_mesh, read_meshes, surface_points

OUTLINE = [(60, 0), (60, 20), (20, 20), (20, 80), (0, 80), (0, 0)]
"""An L, which a fan of triangles from its first corner would overshoot."""
CORNERS = [f"{x} {y} {z}" for z in (0, 10) for x, y in OUTLINE]
ENDS = [[5, 4, 3, 2, 1, 0], [6, 7, 8, 9, 10, 11]]
SIDES = [[i, (i + 1) % 6, (i + 1) % 6 + 6, i + 6] for i in range(6)]
HALVED_SIDES = [half for a, b, c, d in SIDES for half in ([a, b, c], [a, c, d])]
AREA_MM2 = 2 * 2400 + 280 * 10
VERTICES = "".join(f"v {corner}\n" for corner in CORNERS)


def faces(polygons):
    return "".join(f"f {' '.join(str(i + 1) for i in polygon)}\n" for polygon in polygons)


def ply(polygons):
    lines = ["ply", "format ascii 1.0", "element vertex 12"]
    lines += [f"property float {axis}" for axis in "xyz"]
    lines += [f"element face {len(polygons)}", "property list uchar int vertex_indices"]
    lines += ["end_header", *CORNERS]
    lines += [" ".join(map(str, [len(polygon), *polygon])) for polygon in polygons]
    return "\n".join([*lines, ""])


FILES = {
    "polygons.obj": VERTICES + faces(ENDS + SIDES),
    "mixed.OBJ": VERTICES + faces(ENDS + HALVED_SIDES),
    "materials.obj": f"mtllib a.mtl\n{VERTICES}usemtl a\n{faces(ENDS)}usemtl b\n{faces(SIDES)}",
    "lost materials.obj": f"# Größe\nmtllib b.mtl\n{VERTICES}usemtl a\n{faces(ENDS + SIDES)}",
    "sketch.obj": f"{VERTICES}v 500 0 0\n{faces(ENDS + SIDES)}l 1 13\n",
    "polygons.ply": ply(ENDS + SIDES),
}


@pytest.mark.parametrize("name", FILES)
def test_every_face_counts(tmp_path, name):
    (tmp_path / "a.mtl").write_text("newmtl a\nmap_Kd lost.png\nnewmtl b\nKd 0 1 0\n")
    (tmp_path / name).write_text(FILES[name], "latin-1")
    mesh = read_mesh(tmp_path / name, 0.001)
    assert mesh.get_surface_area() == pytest.approx(AREA_MM2 * 1e-6)
    np.testing.assert_allclose(np.ptp(mesh.vertices, axis=0), [0.06, 0.08, 0.01])
    assert surface_points(mesh)[:, :2].min(axis=1).max() <= 0.02 + 1e-9


def test_vertices_alone_are_read_and_a_cut_file_is_refused(tmp_path):
    (tmp_path / "cloud.ply").write_text(ply([]))
    assert surface_points(read_mesh(tmp_path / "cloud.ply", 0.001)).shape == (12, 3)
    (tmp_path / "cut.ply").write_text(ply(ENDS + SIDES)[:-25])
    with pytest.raises(PerceptionError, match=r"cut\.ply cannot be read"):
        read_mesh(tmp_path / "cut.ply", 0.001)


def test_other_files_of_the_same_name_are_passed_over(tmp_path):
    for suffix in ("FCStd", "jpg", "mtl"):
        (tmp_path / f"bracket.{suffix}").touch()
    (tmp_path / "bracket.obj").write_text(FILES["polygons.obj"])
    meshes = read_meshes(tmp_path, {1: SimpleNamespace(name="bracket")}, 1e-3)
    assert meshes["bracket"].get_surface_area() == pytest.approx(AREA_MM2 * 1e-6)
