"""The scenes of a BOP folder: their RGB-D frames and true poses."""

import json
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from pydantic import BaseModel, Field, FiniteFloat, TypeAdapter, ValidationError

from bev_perception.errors import PerceptionError
from bev_perception.results.poses.objects import RigidObject
from bev_perception.results.poses.poses import Pose
from bev_perception.sensors.depth import MILLIMETRES, CompressedDepth
from bev_perception.sensors.image import CompressedImage
from bev_perception.sensors.rgbd import RgbdFrame
from bev_perception.sensors.stamps import SECOND

_CAMERAS, _TRUTH = "scene_camera.json", "scene_gt.json"
RATE = 30
"""Image n is stamped n / RATE seconds."""


class _Camera(BaseModel):
    intrinsics: list[FiniteFloat] = Field(alias="cam_K", min_length=9, max_length=9)
    depth_scale: FiniteFloat = Field(gt=0)


class _Placed(BaseModel):
    obj_id: int
    rotation: list[FiniteFloat] = Field(alias="cam_R_m2c", min_length=9, max_length=9)
    millimetres: list[FiniteFloat] = Field(alias="cam_t_m2c", min_length=3, max_length=3)


def find_scenes(path: Path) -> list[Path]:
    """Of a scene, a split, or a data set's test split. Empty if it is no BOP folder."""
    for pattern in ("", "*/", "test/*/", "test_*/*/"):
        if scenes := sorted(file.parent for file in path.glob(pattern + _CAMERAS)):
            return scenes
    return []


def find_meshes(scene: Path) -> Path | None:
    roots = scene.absolute().parents[:2]
    folders = (root / name for root in roots for name in ("models_eval", "models"))
    return next((folder for folder in folders if folder.is_dir()), None)


def image_ids(scene: Path) -> list[int]:
    return sorted(_table(scene / _CAMERAS, _Camera))


def read_image(scene: Path, image: int) -> RgbdFrame:
    """Its frame is named after the scene."""
    camera: _Camera = _table(scene / _CAMERAS, _Camera)[image]
    intrinsics = np.reshape(camera.intrinsics, (3, 3))
    if not (intrinsics.diagonal() > 0).all():
        raise PerceptionError(f"{scene / _CAMERAS} holds no focal length for image {image}")
    png, depth_file = (scene / f"{kind}/{image:06}.png" for kind in ("rgb", "depth"))
    file = png if png.exists() else png.with_suffix(".jpg")
    try:
        with PIL.Image.open(file) as opened:
            colour = CompressedImage(file.read_bytes(), opened.size, str(file))
        depth_data = depth_file.read_bytes()
    except (OSError, PIL.Image.DecompressionBombError) as error:
        raise PerceptionError(f"image {image} of {scene} cannot be read: {error}") from error
    depth = CompressedDepth(depth_data, str(depth_file), MILLIMETRES / camera.depth_scale)
    return RgbdFrame(image * SECOND // RATE, scene.absolute().name, colour, depth, intrinsics)


def true_poses(scene: Path, image: int, objects: Mapping[int, RigidObject]) -> list[Pose] | None:
    """Of those objects, or None if the image has no ground truth."""
    placed = _table(scene / _TRUTH, list[_Placed]).get(image) if (scene / _TRUTH).exists() else None
    if placed is None:
        return None
    poses = []
    for each in (each for each in placed if each.obj_id in objects):
        matrix = np.eye(4)
        matrix[:3] = np.c_[
            np.reshape(each.rotation, (3, 3)), np.divide(each.millimetres, MILLIMETRES)
        ]
        poses.append(Pose(objects[each.obj_id], 1, matrix))
    return poses


@lru_cache(maxsize=2)
def _table(file: Path, kind: Any) -> dict[int, Any]:
    try:
        return TypeAdapter(dict[int, kind]).validate_python(json.loads(file.read_bytes()))
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        raise PerceptionError(f"{file}: {place}: {fault['msg']}") from error
    except ValueError as error:
        raise PerceptionError(f"{file} is no JSON: {error}") from error
