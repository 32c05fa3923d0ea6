"""Reads the scenes of a BOP folder: their RGB-D frames and true poses."""

import json
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from pydantic import BaseModel, Field, FiniteFloat, TypeAdapter, ValidationError

from bev_perception.arrays import Transform
from bev_perception.errors import PerceptionError
from bev_perception.results.poses.objects import RigidObject
from bev_perception.results.poses.poses import Pose
from bev_perception.sensors.depth import MILLIMETRES, CompressedDepth
from bev_perception.sensors.image import CompressedImage
from bev_perception.sensors.rgbd import RgbdFrame
from bev_perception.sensors.stamps import SECOND

RATE = 30
"""The rate in Hz that is assumed for a scene. Image n is stamped n / RATE seconds."""
_CAMERA_FILE = "scene_camera.json"
_TRUTH_FILE = "scene_gt.json"
_SCENE_PATTERNS = "", "*/", "test/*/", "test_*/*/"
"""The places of scenes below a scene itself, a split, and a whole data set."""
_MESH_FOLDERS = "models_eval", "models"


class _Camera(BaseModel):
    """One image's entry in scene_camera.json."""

    intrinsics: list[FiniteFloat] = Field(alias="cam_K", min_length=9, max_length=9)
    depth_scale: FiniteFloat = Field(gt=0)
    """The millimetres in one unit of the depth image."""


class _Placed(BaseModel):
    """One object's entry for one image in scene_gt.json."""

    obj_id: int
    rotation: list[FiniteFloat] = Field(alias="cam_R_m2c", min_length=9, max_length=9)
    translation_mm: list[FiniteFloat] = Field(alias="cam_t_m2c", min_length=3, max_length=3)

    @property
    def camera_from_object(self) -> Transform:
        matrix = np.eye(4)
        matrix[:3, :3] = np.reshape(self.rotation, (3, 3))
        matrix[:3, 3] = np.divide(self.translation_mm, MILLIMETRES)
        return matrix


def find_scenes(path: Path) -> list[Path]:
    """Return the scene folders of a scene, a split, or a data set's test split.

    The list is empty if the path is no BOP folder.
    """
    for pattern in _SCENE_PATTERNS:
        if scenes := sorted(file.parent for file in path.glob(pattern + _CAMERA_FILE)):
            return scenes
    return []


def find_meshes(scene: Path) -> Path | None:
    """Return the folder of meshes that lies beside a scene or its split, if there is one."""
    for parent in scene.absolute().parents[:2]:
        for name in _MESH_FOLDERS:
            if (parent / name).is_dir():
                return parent / name
    return None


def image_ids(scene: Path) -> list[int]:
    """Return the numbers of a scene's images, in order."""
    return sorted(_read_table(scene / _CAMERA_FILE, _Camera))


def read_image(scene: Path, image: int) -> RgbdFrame:
    """Read the colour and depth of one image. The frame's TF frame is named after the scene."""
    camera: _Camera = _read_table(scene / _CAMERA_FILE, _Camera)[image]
    intrinsics = np.reshape(camera.intrinsics, (3, 3))
    if not (intrinsics.diagonal() > 0).all():
        raise PerceptionError(f"{scene / _CAMERA_FILE} holds no focal length for image {image}")

    depth_file = scene / f"depth/{image:06}.png"
    colour_file = scene / f"rgb/{image:06}.png"
    if not colour_file.exists():
        colour_file = colour_file.with_suffix(".jpg")
    try:
        with PIL.Image.open(colour_file) as opened:
            colour = CompressedImage(colour_file.read_bytes(), opened.size, str(colour_file))
        depth_data = depth_file.read_bytes()
    except (OSError, PIL.Image.DecompressionBombError) as error:
        raise PerceptionError(f"image {image} of {scene} cannot be read: {error}") from error

    units_per_metre = MILLIMETRES / camera.depth_scale
    depth = CompressedDepth(depth_data, str(depth_file), units_per_metre)
    stamp_ns = image * SECOND // RATE
    return RgbdFrame(stamp_ns, scene.absolute().name, colour, depth, intrinsics)


def true_poses(scene: Path, image: int, objects: Mapping[int, RigidObject]) -> list[Pose] | None:
    """Return the true poses of these objects in an image, or None if it has no ground truth."""
    truth_file = scene / _TRUTH_FILE
    if not truth_file.exists():
        return None
    placements: list[_Placed] | None = _read_table(truth_file, list[_Placed]).get(image)
    if placements is None:
        return None
    return [
        Pose(objects[placed.obj_id], score=1, frame_from_object=placed.camera_from_object)
        for placed in placements
        if placed.obj_id in objects
    ]


@lru_cache(maxsize=2)  # A scene has two tables.
def _read_table(file: Path, entry_type: Any) -> dict[int, Any]:
    """Return the validated entries of a JSON file, by the number of their image."""
    try:
        content = json.loads(file.read_bytes())
        return TypeAdapter(dict[int, entry_type]).validate_python(content)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        raise PerceptionError(f"{file}: {place}: {fault['msg']}") from error
    except ValueError as error:
        raise PerceptionError(f"{file} is no JSON: {error}") from error
