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
from bev_perception.pvn3d.config import BALL_NEIGHBOURS, NORMAL_NEIGHBOURS
from bev_perception.pvn3d.framing import from_centre, resampled
from bev_perception.pvn3d.pytorch.pvn3d import Pvn3d
from bev_perception.pvn3d.rigid_fit import rigid_fit
from bev_perception.pvn3d.voting import BANDWIDTH
from bev_perception.sensors.rgbd import RgbdFrame

if TYPE_CHECKING:
    from bev_perception.compute.gpu import CudaStream


class PoseBaseline:
    """With a GPU, PyTorch must be on its stream."""

    def __init__(self, network: Pvn3d, gpu: CudaStream | None, order: Array) -> None:
        self.device, self._config, self._order = "cuda" if gpu else "cpu", network.config, order
        self._network: Any = network.to(self.device).requires_grad_(False)
        self._kernels, self._ycb = PointKernels(gpu), network.config.variant == "ycb"
        self._half, self._of_image, self._of_both = False, self._image_branch, self._heads

    def compile(self) -> None:
        """The image branch and the heads, with the whole network in FP16."""
        self._network.cnn.to(memory_format=torch.channels_last)
        self._half = True
        self._of_image, self._of_both = (
            compiled(layers, self.device) for layers in (self._image_branch, self._heads)
        )

    def preprocess(self, frame: RgbdFrame) -> tuple[Array, ...]:
        """The image, the points and their pixels."""
        (width, height), (values, units) = self._config.input_size, frame.depth.decoded()
        crop = Crop.whole(frame.colour.size, (width, height))
        image = cropped_bgr(frame.colour, crop)[..., :: -1 if self._ycb else 1].astype(np.float32)
        margins = (0, height - crop.resized_size[1]), (0, width - crop.resized_size[0])
        depth = np.pad(resampled(values, crop.resized_size) / np.float32(units), margins)
        table = from_centre(crop, frame.depth.size, tuple(frame.intrinsics[:2, 2]), None)
        cloud, valid = back_project_numpy(
            fill_depth_numpy(depth) if self._ycb else depth,
            np.pad(table, (*margins, (0, 0))),
            frame.intrinsics.diagonal()[:2].astype(np.float32),
        )
        chosen, taken, _ = sample_pixels_numpy(valid, self._order, self._config.points)
        normals = normals_numpy(cloud, valid if self._ycb else taken, chosen, NORMAL_NEIGHBOURS)
        points = np.hstack([cloud.reshape(-1, 3)[chosen], image.reshape(-1, 3)[chosen], normals])
        return image, points.astype(np.float32), chosen

    @torch.no_grad()
    def outputs(self, *inputs: Array) -> tuple[Tensor, Tensor, Tensor]:
        """xyz, logits [point, class] and offsets [point, 27]."""
        image, points, chosen = (torch.tensor(each, device=self.device) for each in inputs)
        torch.compiler.cudagraph_mark_step_begin()
        with torch.autocast(self.device, torch.float16, self._half):
            of_image = self._of_image(image.permute(2, 0, 1)[None]).flatten(2)[..., chosen]
            of_cloud = self._cloud_branch(xyz := points[:, :3].contiguous(), points[:, 3:].T)
            return xyz, *self._of_both(of_image, of_cloud)

    def poses(self, xyz: Tensor, logits: Tensor, offsets: Tensor, wanted: list[int]) -> Array:
        """Of the wanted labels alone. The original would also spend time on stray ones."""
        labels, votes = logits.argmax(1), xyz[:, None] - offsets.reshape(len(xyz), -1, 3)
        objects = [list(self._config.objects.values())[label - 1] for label in wanted]
        if self._ycb:
            centres = torch.stack([_mean_shift(votes[labels == n, -1])[0] for n in wanted])
            distance, nearest = (votes[:, -1:] - centres).norm(dim=2).min(1)
            radii = xyz.new_tensor([0.8 * each.radius for each in objects])
            moves = (labels > 0) & (distance < radii[nearest])
            labels = torch.where(moves, labels.new_tensor(wanted)[nearest], labels)
        voted = []
        for label in wanted:
            centre, inliers = _mean_shift((own := votes[labels == label])[:, -1])
            voters = own[inliers] if self._ycb else own
            keypoints = [_mean_shift(each)[0] for each in voters.unbind(1)[:-1]]
            voted.append(torch.stack([*keypoints, centre]).cpu().numpy())
        return rigid_fit(np.array([each.landmarks for each in objects]), np.array(voted))[0]

    def _heads(self, of_image: Tensor, of_cloud: Tensor) -> tuple[Tensor, Tensor]:
        network, fusion = self._network, self._network.rgbd_feat
        both = torch.cat([of_image, of_cloud], 1)
        pooled = fusion.conv4(fusion.conv3(both).relu()).relu().mean(2, keepdim=True)
        own = fusion.conv2_rgb(of_image).relu(), fusion.conv2_cld(of_cloud).relu()
        fused = torch.cat([both, *own, pooled.expand(-1, -1, both.shape[2])], 1)
        offsets = torch.cat([network.KpOF_layer(fused), network.CtrOf_layer(fused)], 1)
        return network.SEG_layer(fused)[0].T, offsets[0].T

    def _image_branch(self, image: Tensor) -> Tensor:
        branch = self._network.cnn.model
        features = branch.feats(image)[-1]
        size = features.shape[2:]
        priors = [
            functional.interpolate(s(features), size, mode="bilinear") for s in branch.psp.stages
        ]
        return branch[2:](branch.psp.bottleneck(torch.cat([*priors, features], 1)).relu())

    def _cloud_branch(self, xyz: Tensor, features: Tensor) -> Tensor:
        branch, places, own = self._network.pointnet2, [xyz], [features]
        for level, abstraction in zip(self._config.levels, branch.SA_modules, strict=True):
            centres, scales = xyz[self._kernels.farthest_points(xyz, level.centres)], []
            for radius, count, mlp in zip(
                level.radii, BALL_NEIGHBOURS, abstraction.mlps, strict=True
            ):
                ball = self._kernels.ball_query(xyz, centres, radius, count)
                grouped = torch.cat([xyz.T[:, ball] - centres.T[..., None], own[-1][:, ball]])
                scales.append(mlp(grouped[None])[0].amax(2))
            places.append(xyz := centres)
            own.append(torch.cat(scales))
        known = own.pop()
        for index, propagation in reversed(list(enumerate(branch.FP_modules))):
            nearest, squared = self._kernels.three_nearest(places[index], places[index + 1])
            weights = functional.normalize(1 / (squared.sqrt() + 1e-8), p=1)
            joined = torch.cat([(known[:, nearest] * weights).sum(2), own[index]])
            known = propagation(joined[None, ..., None])[0, ..., 0]
        return known[None]


def _mean_shift(votes: Tensor) -> tuple[Tensor, Tensor]:
    """From every vote, until all have settled. Returns the winner's mode and inliers."""
    modes = votes
    for _ in range(301):
        weights = (-0.5 * ((modes[:, None] - votes).norm(dim=2) / BANDWIDTH) ** 2).exp()[..., None]
        old, modes = modes, (weights * votes).sum(1) / weights.sum(1)
        if (modes - old).norm(dim=1).max() < BANDWIDTH / 1000:
            break
    near = (votes[:, None] - votes).norm(dim=2) < BANDWIDTH
    winner = near.sum(1).argmax()
    return modes[winner], near[winner]
