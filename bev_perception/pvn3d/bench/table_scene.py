"""Boxes on a table as an RGB-D camera sees them, and the votes that a good network would give."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from bev_perception.arrays import Array
from bev_perception.benchmark.stand_ins import texture
from bev_perception.compute.program import Buffer, Program
from bev_perception.pvn3d.estimator import Estimator, Inputs
from bev_perception.pvn3d.network import Network, Points
from bev_perception.results.poses.objects import BOX_CORNERS, KEYPOINTS, RigidObject
from bev_perception.results.poses.poses import Pose
from bev_perception.sensors.depth import MILLIMETRES, RawDepth
from bev_perception.sensors.image import RawImage
from bev_perception.sensors.rgbd import RgbdFrame
from bev_perception.sensors.transforms import inverse, level_pose, moved

OPTICAL_FROM_TABLE = np.eye(4)
"""The table's pose: the camera looks down by 40 degrees at its middle, which is 0.85 m away."""
OPTICAL_FROM_TABLE[:3, :3] = Rotation.from_euler("x", 130, degrees=True).as_matrix()
OPTICAL_FROM_TABLE[:3, 3] = 0, 0.03, 0.85

_PLACES = (-0.16, -0.08), (0.16, -0.08), (0, 0.01), (-0.16, 0.16), (0.16, 0.16)
"""The places on the table where objects stand, in metres."""
MOST_STANDING = len(_PLACES)
_SMALLEST_BOX = 0.06, 0.08, 0.08
_LARGEST_BOX = 0.08, 0.12, 0.16

_DEPTH_NOISE_MM = 0.5
_HOLE_SHARE = 0.03
"""The share of pixels that have no depth."""
_SKIN = 0.006
"""A point belongs to an object if it lies within this many metres of its box."""
_STRAY_SHARE = 0.005
"""The share of the background's points that get an object's label."""
_OUTLIER_SHARE = 0.1
"""The share of an object's points that vote at random."""
_RANDOM_OFFSET = 0.3
"""The largest offset of a random vote along each axis, in metres."""
_VOTE_NOISE = 0.005
"""The standard deviation of the other votes, in metres."""


def seeded_box(index: int, *, symmetric: bool = False) -> RigidObject:
    """Return a box whose size the index seeds. Its origin is the middle of its bottom face."""
    size = np.random.default_rng(index).uniform(_SMALLEST_BOX, _LARGEST_BOX)
    centre = 0, 0, size[2] / 2
    corners = (BOX_CORNERS * size + centre).tolist()
    return RigidObject(
        name=f"box_{index}",
        symmetric=symmetric,
        keypoints_m=corners,
        centre_m=centre,
        corners_m=corners,
        diameter_m=float(np.linalg.norm(size)),
    )


def standing(objects: Sequence[RigidObject], seed: int = 0) -> list[Pose]:
    """Return poses in which up to five objects stand on the table, turned at random."""
    yaws = np.random.default_rng(seed).uniform(-np.pi, np.pi, len(objects))
    poses = []
    for rigid_object, yaw, (x, y) in zip(objects, yaws, _PLACES, strict=False):
        bottom = min(z for _, _, z in rigid_object.corners_m)
        table_from_object = level_pose(yaw, (x, y, -bottom))
        poses.append(Pose(rigid_object, 1, OPTICAL_FROM_TABLE @ table_from_object))
    return poses


def rendered(poses: Sequence[Pose], size: tuple[int, int], seed: int = 0) -> RgbdFrame:
    """Render the table and the objects' boxes. Depth is in millimetres, with noise and holes."""
    random = np.random.default_rng(seed)
    intrinsics = _intrinsics(size)
    rays = _rays(intrinsics, size)
    table_normal = OPTICAL_FROM_TABLE[:3, 2]
    table_origin = OPTICAL_FROM_TABLE[:3, 3]
    depth = table_origin @ table_normal / (rays @ table_normal)
    colour = texture(size, seed)

    for pose in poses:
        enter, leave = _box_crossings(pose, rays)
        hit = (enter < leave) & (enter < depth)
        tint = random.integers(0, 190, 3, np.uint8)  # A quarter of any byte can be added to it.
        depth[hit] = enter[hit]
        colour[hit] = colour[hit] // 4 + tint

    noise = random.normal(0, _DEPTH_NOISE_MM, depth.shape)
    millimetres = (MILLIMETRES * depth + noise).round().astype(np.uint16)
    millimetres[random.random(depth.shape) < _HOLE_SHARE] = 0
    return RgbdFrame(0, "camera", RawImage(colour), RawDepth(millimetres, MILLIMETRES), intrinsics)


def cloud_of(frame: RgbdFrame) -> Array:
    """Return a frame's cloud as [row, column, xyz], with NaN where there is no depth."""
    values, units_per_metre = frame.depth.decoded()
    depth = np.where(values > 0, values / units_per_metre, np.nan)
    return _rays(frame.intrinsics, frame.depth.size) * depth[..., None]


def _intrinsics(size: tuple[int, int]) -> Array:
    """Return a slightly off-centre camera that sees the scene at any shape of image."""
    width, height = size
    focal = 2.1 * min(height, 0.75 * width)
    return np.array([[focal, 0, 0.49 * width], [0, focal, 0.505 * height], [0, 0, 1]])


def _rays(intrinsics: Array, size: tuple[int, int]) -> Array:
    """Return each pixel's point at a depth of 1, as [row, column, xyz]."""
    width, height = size
    rows, columns = np.indices((height, width))
    pixels = np.dstack([columns, rows, np.ones((height, width))])
    return pixels @ np.linalg.inv(intrinsics).T


def _box_crossings(pose: Pose, rays: Array) -> tuple[Array, Array]:
    """Return the depths at which each ray enters and leaves an object's box.

    A ray that misses the box leaves before it enters.
    """
    object_from_optical = inverse(pose.frame_from_object)
    camera = object_from_optical[:3, 3]
    directions = rays @ object_from_optical[:3, :3].T
    corners = pose.object.corners_m
    opposite_corners = np.array([corners[0], corners[-1]])
    # These are the depths at which a ray meets the planes of the two faces across each axis.
    first, second = (opposite_corners[:, None, None] - camera) / directions
    enter = np.minimum(first, second).max(axis=2)
    leave = np.maximum(first, second).min(axis=2)
    return enter, leave


def noisy_votes(
    xyz: Array, poses: Sequence[Pose], objects: Sequence[RigidObject]
) -> tuple[Array, Array]:
    """Return the points' true logits and offsets, with noise, outliers and some stray labels."""
    random = np.random.default_rng(0)
    labels = random.integers(1, len(objects) + 1, len(xyz))
    is_stray = random.random(len(xyz)) < _STRAY_SHARE
    labels[~is_stray] = 0
    offsets = random.uniform(-_RANDOM_OFFSET, _RANDOM_OFFSET, (len(xyz), KEYPOINTS + 1, 3))

    for pose in poses:
        in_box_frame = moved(inverse(pose.frame_from_object), xyz) - pose.object.box_centre
        on_object = (abs(in_box_frame) < pose.object.size / 2 + _SKIN).all(axis=1)
        labels[on_object] = objects.index(pose.object) + 1
        inliers = on_object & (random.random(len(xyz)) > _OUTLIER_SHARE)
        true_offsets = xyz[inliers, None] - moved(pose.frame_from_object, pose.object.landmarks)
        offsets[inliers] = random.normal(true_offsets, _VOTE_NOISE)

    logits = np.eye(len(objects) + 1)[labels]
    return logits[:, None], offsets.reshape(len(xyz), 1, -1)


class _IgnoredNetwork(Network):
    """A network that runs, but hands on other buffers in place of its outputs."""

    def finish(self, points: Points) -> list[Buffer]:
        outputs = super().finish(points)
        return [self._program.zeros(output.shape, output.dtype) for output in outputs]


class ToldEstimator(Estimator):
    """An estimator that votes with what it was told, since seeded weights see nothing.

    It still runs the whole network.
    """

    network_class = _IgnoredNetwork

    def tell(self, inputs: Inputs, poses: Sequence[Pose]) -> None:
        """Vote for these poses, which are in the optical frame, in every run on these inputs."""
        # One run samples the points. A subclass's `launch` may call this method, so it is bypassed.
        collect = Estimator.launch(self, inputs, score_threshold=1, min_points=self.config.points)
        collect()
        xyz = Program.read(self.tensors["xyz"])[0]
        logits, offsets = noisy_votes(xyz, poses, list(self.config.objects.values()))
        Program.write(self.tensors["logits"], logits)
        Program.write(self.tensors["offsets"], offsets)
