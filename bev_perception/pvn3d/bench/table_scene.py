"""Boxes on a table as an RGB-D camera sees them, and the votes that a good network would give."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from bev_perception.arrays import Array
from bev_perception.benchmark.stand_ins import texture
from bev_perception.compute.program import Buffer, Program
from bev_perception.pvn3d.estimator import Estimator, Inputs
from bev_perception.pvn3d.network import Network, Points
from bev_perception.results.poses.objects import BOX_CORNERS, RigidObject
from bev_perception.results.poses.poses import Pose
from bev_perception.sensors.depth import MILLIMETRES, RawDepth
from bev_perception.sensors.image import RawImage
from bev_perception.sensors.rgbd import RgbdFrame
from bev_perception.sensors.transforms import inverse, level_pose, moved

OPTICAL_FROM_TABLE = np.eye(4)
OPTICAL_FROM_TABLE[:3] = np.c_[Rotation.from_euler("x", 130, True).as_matrix(), (0, 0.03, 0.85)]
_PLACES = (-0.16, -0.08), (0.16, -0.08), (0, 0.01), (-0.16, 0.16), (0.16, 0.16)
_SKIN = 0.006


def box_object(index: int, *, symmetric: bool = False) -> RigidObject:
    size = np.random.default_rng(index).uniform((0.06, 0.08, 0.08), (0.08, 0.12, 0.16))
    corners = (BOX_CORNERS * size + (0, 0, size[2] / 2)).tolist()
    return RigidObject(
        name=f"box_{index}",
        symmetric=symmetric,
        keypoints_m=corners,
        centre_m=(0, 0, size[2] / 2),
        corners_m=corners,
        diameter_m=float(np.linalg.norm(size)),
    )


def standing(objects: Sequence[RigidObject], seed: int = 0) -> list[Pose]:
    """Up to five, turned at random."""
    yaws = np.random.default_rng(seed).uniform(-np.pi, np.pi, len(objects))
    return [
        Pose(
            each,
            1,
            OPTICAL_FROM_TABLE @ level_pose(yaw, (*place, -min(z for *_, z in each.corners_m))),
        )
        for each, yaw, place in zip(objects, yaws, _PLACES, strict=False)
    ]


def rendered(poses: Sequence[Pose], size: tuple[int, int], seed: int = 0) -> RgbdFrame:
    """With depth in millimetres, its noise, and holes."""
    (width, height), random = size, np.random.default_rng(seed)
    focal = 2.1 * min(height, 0.75 * width)
    intrinsics = np.array([[focal, 0, 0.49 * width], [0, focal, 0.505 * height], [0, 0, 1]])
    rays = _rays(intrinsics, size)
    up, origin = OPTICAL_FROM_TABLE[:3, 2], OPTICAL_FROM_TABLE[:3, 3]
    depth, colour = origin @ up / (rays @ up), texture(size, seed)
    for pose in poses:
        object_from_optical, corners = inverse(pose.frame_from_object), pose.object.corners_m
        sides = np.array([corners[0], corners[-1]])[:, None, None] - object_from_optical[:3, 3]
        near, far = sides / (rays @ object_from_optical[:3, :3].T)
        enter, leave = np.minimum(near, far).max(axis=2), np.maximum(near, far).min(axis=2)
        hit = (enter < leave) & (enter < depth)
        depth[hit], colour[hit] = (
            enter[hit],
            colour[hit] // 4 + random.integers(0, 190, 3, np.uint8),
        )
    millimetres = (MILLIMETRES * depth + random.normal(0, 0.5, depth.shape)).round().astype("u2")
    millimetres[random.random(depth.shape) < 0.03] = 0
    return RgbdFrame(0, "camera", RawImage(colour), RawDepth(millimetres, MILLIMETRES), intrinsics)


def points_of(frame: RgbdFrame) -> Array:
    """[row, column, xyz], with NaN where there is no depth."""
    values, units = frame.depth.decoded()
    depth = np.where(values > 0, values / units, np.nan)
    return _rays(frame.intrinsics, frame.depth.size) * depth[..., None]


def _rays(intrinsics: Array, size: tuple[int, int]) -> Array:
    pixels = np.dstack([*np.indices(size[::-1])[::-1], np.ones(size[::-1])])
    return pixels @ np.linalg.inv(intrinsics).T


def noisy_votes(
    xyz: Array, poses: Sequence[Pose], objects: Sequence[RigidObject]
) -> tuple[Array, Array]:
    """Logits and offsets, with 5 mm of noise, a tenth of outliers and some stray labels."""
    random = np.random.default_rng(0)
    labels = random.integers(1, len(objects) + 1, len(xyz)) * (random.random(len(xyz)) < 0.005)
    offsets = random.uniform(-0.3, 0.3, (len(xyz), 9, 3))
    for pose in poses:
        local = moved(inverse(pose.frame_from_object), xyz) - pose.object.box_centre
        own = (abs(local) < pose.object.size / 2 + _SKIN).all(axis=1)
        labels[own] = objects.index(pose.object) + 1
        own &= random.random(len(xyz)) > 0.1
        true = xyz[own, None] - moved(pose.frame_from_object, pose.object.landmarks)
        offsets[own] = random.normal(true, 0.005)
    return np.eye(len(objects) + 1)[labels][:, None], offsets.reshape(len(xyz), 1, -1)


class _IgnoredNetwork(Network):
    def finish(self, points: Points) -> list[Buffer]:
        return [self._program.zeros(each.shape, each.dtype) for each in super().finish(points)]


class ToldEstimator(Estimator):
    """Runs the whole network, but votes with what it was told, since seeded weights see nothing."""

    network_class = _IgnoredNetwork

    def tell(self, inputs: Inputs, poses: Sequence[Pose]) -> None:
        """The true poses in the optical frame, which then hold for every run on these inputs."""
        Estimator.launch(self, inputs, 1, self.config.points)()
        objects = list(self.config.objects.values())
        votes = noisy_votes(Program.read(self.tensors["xyz"])[0], poses, objects)
        for name, values in zip(("logits", "offsets"), votes, strict=True):
            Program.write(self.tensors[name], values)
