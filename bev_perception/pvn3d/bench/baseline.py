"""PVN3D as the original computes it: OpenCV and a k-d tree, then PyTorch."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bev_perception.arrays import Array
from bev_perception.benchmark.compiling import compiled
from bev_perception.ops.images.crop import Crop
from bev_perception.ops.images.preprocess import cropped_bgr
from bev_perception.ops.points.back_project import back_project_numpy
from bev_perception.ops.points.fill_depth import fill_depth_numpy
from bev_perception.ops.points.normals import normals_numpy
from bev_perception.ops.points.sample_pixels import sample_pixels_numpy
from bev_perception.pvn3d.bench.point_kernels import PointKernels
from bev_perception.pvn3d.config import BALL_NEIGHBOURS, NORMAL_NEIGHBOURS, Level
from bev_perception.pvn3d.framing import from_centre, resampled
from bev_perception.pvn3d.pytorch.pvn3d import Pvn3d
from bev_perception.pvn3d.rigid_fit import rigid_fit
from bev_perception.pvn3d.voting import BANDWIDTH, REGROUPING_SHARE
from bev_perception.results.poses.objects import RigidObject
from bev_perception.sensors.rgbd import RgbdFrame

if TYPE_CHECKING:
    from bev_perception.compute.gpu import CudaStream

_MOST_STEPS = 301
"""The most steps that mean shift takes."""
_SETTLED = BANDWIDTH / 1000
"""Mean shift ends when no mode moves by this many metres in a step."""
_DISTANCE_EPSILON = 1e-8
"""This keeps the inverse distance finite where two points coincide."""


class PoseBaseline:
    """The original's three steps: `preprocess`, the network's `outputs`, and `poses`.

    With a GPU, PyTorch must be on its stream.
    """

    def __init__(self, network: Pvn3d, gpu: CudaStream | None, order: Array) -> None:
        """`order` is the estimator's order of pixels, so that both sample the same points."""
        self.device = "cuda" if gpu else "cpu"
        self._config = network.config
        self._ycb = network.config.variant == "ycb"
        self._order = order
        self._network: Any = network.to(self.device).requires_grad_(False)
        self._kernels = PointKernels(gpu)
        # `compile` replaces these.
        self._half = False
        self._run_image_branch = self._image_branch
        self._run_heads = self._heads

    def compile(self) -> None:
        """Compile the image branch and the heads, and run the whole network in FP16 from now on."""
        self._network.cnn.to(memory_format=torch.channels_last)
        self._half = True
        self._run_image_branch = compiled(self._image_branch, self.device)
        self._run_heads = compiled(self._heads, self.device)

    def preprocess(self, frame: RgbdFrame) -> tuple[Array, Array, Array]:
        """Return the image, the points with their colours and normals, and the points' pixels."""
        crop = Crop.whole(frame.colour.size, self._config.input_size)
        bgr = cropped_bgr(frame.colour, crop)
        image = (bgr[..., ::-1] if self._ycb else bgr).astype(np.float32)

        cloud, valid = self._cloud(frame, crop)
        chosen, taken, _ = sample_pixels_numpy(valid, self._order, self._config.points)
        neighbours = valid if self._ycb else taken
        normals = normals_numpy(cloud, neighbours, chosen, NORMAL_NEIGHBOURS)
        points = np.hstack([cloud.reshape(-1, 3)[chosen], image.reshape(-1, 3)[chosen], normals])
        return image, points.astype(np.float32), chosen

    @torch.no_grad()
    def outputs(self, *inputs: Array) -> tuple[Tensor, Tensor, Tensor]:
        """Run the network on what `preprocess` gave.

        Return xyz [point, 3], logits [point, class] and offsets [point, 27].
        """
        image, points, chosen = (torch.tensor(array, device=self.device) for array in inputs)
        torch.compiler.cudagraph_mark_step_begin()
        with torch.autocast(self.device, torch.float16, self._half):
            image_map = self._run_image_branch(image.permute(2, 0, 1)[None])
            image_features = image_map.flatten(2)[..., chosen]
            xyz = points[:, :3].contiguous()
            cloud_features = self._cloud_branch(xyz, points[:, 3:].T)
            logits, offsets = self._run_heads(image_features, cloud_features)
        return xyz, logits, offsets

    def poses(self, xyz: Tensor, logits: Tensor, offsets: Tensor, wanted: list[int]) -> Array:
        """Return optical_from_object for each wanted label.

        The original would also spend time on stray labels.
        """
        labels = logits.argmax(1)
        votes = xyz[:, None] - offsets.reshape(len(xyz), -1, 3)
        all_objects = list(self._config.objects.values())
        objects = [all_objects[label - 1] for label in wanted]
        if self._ycb:
            labels = _regrouped(labels, votes, wanted, objects)
        voted = [self._landmarks(votes[labels == label]) for label in wanted]
        models = np.array([rigid_object.landmarks for rigid_object in objects])
        optical_from_object, _ = rigid_fit(models, np.array(voted))
        return optical_from_object

    def _cloud(self, frame: RgbdFrame, crop: Crop) -> tuple[Array, Array]:
        """Return the point of each pixel of the network's input, and whether it is valid."""
        width, height = crop.size
        columns, rows = crop.resized_size
        margins = (0, height - rows), (0, width - columns)
        values, units_per_metre = frame.depth.decoded()
        depth = np.pad(resampled(values, crop.resized_size) / np.float32(units_per_metre), margins)
        if self._ycb:
            depth = fill_depth_numpy(depth)
        table = from_centre(crop, frame.depth.size, tuple(frame.intrinsics[:2, 2]), None)
        focal = frame.intrinsics.diagonal()[:2].astype(np.float32)
        return back_project_numpy(depth, np.pad(table, (*margins, (0, 0))), focal)

    def _landmarks(self, votes: Tensor) -> Array:
        """Return the keypoints and the centre from one object's votes [point, landmark, 3]."""
        centre, inliers = _mean_shift(votes[:, -1])
        if self._ycb:
            votes = votes[inliers]
        keypoints = [_mean_shift(keypoint_votes)[0] for keypoint_votes in votes.unbind(1)[:-1]]
        return torch.stack([*keypoints, centre]).cpu().numpy()

    def _image_branch(self, image: Tensor) -> Tensor:
        """Return the features of every pixel."""
        branch = self._network.cnn.model
        features = branch.feats(image)[-1]
        size = features.shape[2:]
        pyramid = [
            functional.interpolate(pool(features), size, mode="bilinear")
            for pool in branch.psp.stages
        ]
        bottleneck = branch.psp.bottleneck(torch.cat([*pyramid, features], 1)).relu()
        doublings_and_final = branch[2:]
        return doublings_and_final(bottleneck)

    def _cloud_branch(self, points: Tensor, point_features: Tensor) -> Tensor:
        """Return PointNet++'s features [1, channel, point]."""
        branch = self._network.pointnet2
        # Level i takes item i of each list, and gives item i + 1.
        xyz = [points]
        features = [point_features]
        for level, abstraction in zip(self._config.levels, branch.SA_modules, strict=True):
            centres, abstracted = self._abstract(level, abstraction.mlps, xyz[-1], features[-1])
            xyz.append(centres)
            features.append(abstracted)

        known = features[-1]
        for index in reversed(range(len(self._config.levels))):
            nearest, squared_distances = self._kernels.three_nearest(xyz[index], xyz[index + 1])
            weights = functional.normalize(1 / (squared_distances.sqrt() + _DISTANCE_EPSILON), p=1)
            interpolated = (known[:, nearest] * weights).sum(2)
            joined = torch.cat([interpolated, features[index]])
            known = branch.FP_modules[index](joined[None, ..., None])[0, ..., 0]
        return known[None]

    def _abstract(
        self, level: Level, mlps: Any, xyz: Tensor, features: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return a level's centres, and their features [channel, centre]."""
        centres = xyz[self._kernels.farthest_points(xyz, level.centres)]
        scales = []
        for radius, neighbours, mlp in zip(level.radii, BALL_NEIGHBOURS, mlps, strict=True):
            balls = self._kernels.ball_query(xyz, centres, radius, neighbours)
            offsets = xyz.T[:, balls] - centres.T[..., None]
            grouped = torch.cat([offsets, features[:, balls]])
            scales.append(mlp(grouped[None])[0].amax(2))
        return centres, torch.cat(scales)

    def _heads(self, image: Tensor, cloud: Tensor) -> tuple[Tensor, Tensor]:
        """Fuse the points' features from both branches, and return their logits and offsets."""
        network = self._network
        fusion = network.rgbd_feat
        both = torch.cat([image, cloud], 1)
        pooled = fusion.conv4(fusion.conv3(both).relu()).relu().mean(2, keepdim=True)
        of_image = fusion.conv2_rgb(image).relu()
        of_cloud = fusion.conv2_cld(cloud).relu()
        fused = torch.cat([both, of_image, of_cloud, pooled.expand(-1, -1, both.shape[2])], 1)
        offsets = torch.cat([network.KpOF_layer(fused), network.CtrOf_layer(fused)], 1)
        logits = network.SEG_layer(fused)
        return logits[0].T, offsets[0].T


def _regrouped(
    labels: Tensor, votes: Tensor, wanted: list[int], objects: list[RigidObject]
) -> Tensor:
    """Return the labels once each foreground point has moved to the centre that it votes for."""
    centres = torch.stack([_mean_shift(votes[labels == label, -1])[0] for label in wanted])
    distance, nearest = (votes[:, -1:] - centres).norm(dim=2).min(1)
    reaches = votes.new_tensor([REGROUPING_SHARE * rigid_object.radius for rigid_object in objects])
    moves = (labels > 0) & (distance < reaches[nearest])
    return torch.where(moves, labels.new_tensor(wanted)[nearest], labels)


def _mean_shift(votes: Tensor) -> tuple[Tensor, Tensor]:
    """Climb from every vote, until all have settled. Return the winner's mode and its inliers.

    The winner is the vote with the most others within the bandwidth.
    """
    modes = votes
    for _ in range(_MOST_STEPS):
        distances = (modes[:, None] - votes).norm(dim=2)
        weights = (-0.5 * (distances / BANDWIDTH) ** 2).exp()[..., None]
        previous = modes
        modes = (weights * votes).sum(1) / weights.sum(1)
        if (modes - previous).norm(dim=1).max() < _SETTLED:
            break
    near = (votes[:, None] - votes).norm(dim=2) < BANDWIDTH
    winner = near.sum(1).argmax()
    return modes[winner], near[winner]
