"""PVN3D as dense stages that compute what the original does, with less arithmetic.

Points are maps of one column, and widths are padded with zeros to multiples of 8.
"""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from bev_perception.networks.layers import padded, pointwise
from bev_perception.pvn3d.config import POINT_FEATURES
from bev_perception.pvn3d.pytorch.pvn3d import PYRAMID, Pvn3d

_BACKBONE_STRIDE = 8
_PADDING = -1
"""In an order of channels, this stands for an input that the original does not have."""


class TapsStage(nn.Module):
    """The nine products of a doubling's convolution, which the `doubled_taps` operator sums."""

    def __init__(self, network: Pvn3d, index: int) -> None:
        super().__init__()
        layers: Any = network.get_submodule(f"cnn.model.up_{index}.conv")
        _, convolution, norm, _ = layers
        folded: Any = fuse_conv_bn_eval(convolution, norm)
        weight = folded.weight.permute(2, 3, 0, 1).flatten(0, 2)
        # Only the middle tap gets the bias, and four taps lie on either side of it.
        margin = 4 * len(folded.bias)
        self.products = pointwise(weight, functional.pad(folded.bias, [margin, margin]))

    def forward(self, doubled: Tensor) -> list[Tensor]:
        return [self.products(doubled)]


class ImageStage(nn.Module):
    """The image branch, up to the taps of its first doubling.

    The pyramid's part of the bottleneck is linear, so it is taken on the pyramid's 50 cells, before
    they are spread over the map.
    """

    def __init__(self, network: Pvn3d) -> None:
        super().__init__()
        branch: Any = deepcopy(network.cnn[0])
        self.backbone = branch.feats
        self.backbone.conv1.weight.data = self.backbone.conv1.weight[:, _colour_order(network)]
        self.up = TapsStage(network, 1)

        # The bottleneck's inputs are each of the pooled maps, and then the backbone's features.
        bottleneck, bias = _folded(branch.psp.bottleneck)
        *pyramid_parts, direct_part = bottleneck.chunk(len(PYRAMID) + 1, dim=1)
        self.direct = pointwise(direct_part, bias)
        self.mixes = nn.ParameterList()
        for part, (_, convolution) in zip(pyramid_parts, branch.psp.stages, strict=True):
            weight, _ = _folded(convolution)
            self.mixes.append((part @ weight).T.contiguous())

        width, height = (side // _BACKBONE_STRIDE for side in network.config.input_size)
        pooling = [_pooling_matrix(cells, height, width) for cells in PYRAMID]
        spreading = [_spreading_matrix(cells, height, width) for cells in PYRAMID]
        self.pooling = nn.Parameter(torch.cat(pooling))
        self.spreading = nn.Parameter(torch.cat(spreading).T.contiguous())

    def forward(self, colour: Tensor) -> list[Tensor]:
        features = self.backbone(colour)[-1]
        _, channels, height, width = features.shape
        pixels = features.permute(0, 2, 3, 1).reshape(-1, height * width, channels)
        pooled = self.pooling @ pixels

        mixed = []
        start = 0
        for cells, mix in zip(PYRAMID, self.mixes, strict=True):
            end = start + cells**2
            mixed.append(pooled[:, start:end] @ mix)
            start = end
        context = (self.spreading @ torch.cat(mixed, 1)).reshape(-1, height, width, 2 * channels)
        bottleneck = self.direct(features) + context.permute(0, 3, 1, 2)
        return self.up(bottleneck.relu())


class AbstractionStage(nn.Module):
    """One level's features: an MLP over each ball's points and their maximum, at both scales."""

    def __init__(self, network: Pvn3d, level: int) -> None:
        super().__init__()
        scales: Any = network.get_submodule(f"pointnet2.SA_modules.{level}.mlps")
        near, far = scales
        # The original has a neighbour's offset before its features, and `group` has it after them.
        if level == 0:
            features = _point_order(network, first=3)
        else:
            features = list(range(3, near[0].conv.in_channels))
        order = [*features, 0, 1, 2]
        self.near = _mlp(near, order)
        self.far = _mlp(far, order)

    def forward(self, near: Tensor, far: Tensor) -> list[Tensor]:
        scales = self.near(near), self.far(far)
        maxima = [balls.amax(3, keepdim=True) for balls in scales]
        return [torch.cat(maxima, 1)]


class PropagationStage(nn.Module):
    """One level's MLP over the interpolated features and each point's own."""

    def __init__(self, network: Pvn3d, level: int) -> None:
        super().__init__()
        blocks: Any = network.get_submodule(f"pointnet2.FP_modules.{level}.mlp")
        order = None
        if level == 0:
            interpolated = blocks[0].conv.in_channels - POINT_FEATURES
            order = [*range(interpolated), *_point_order(network, first=interpolated)]
        self.mlp = _mlp(blocks, order)

    def forward(self, joined: Tensor) -> list[Tensor]:
        return [self.mlp(joined)]


class HeadsStage(nn.Module):
    """The ends of both branches, at the chosen points alone, then their fusion and the heads."""

    def __init__(self, network: Pvn3d) -> None:
        super().__init__()
        self.image = network.get_submodule("cnn.model.final.0")
        self.cloud = PropagationStage(network, 0).mlp
        image_layer, cloud_layer, *joint_layers = network.rgbd_feat
        self.of_image = _mlp([image_layer])
        self.of_cloud = _mlp([cloud_layer])
        self.of_both = _mlp(joint_layers)

        # Each branch gives two units of width, and `of_image` and `of_cloud` four each.
        local_channels = 12 * network.config.channels
        heads = network.SEG_layer, network.KpOF_layer, network.CtrOf_layer
        self.heads = nn.ModuleList(_Head(blocks, local_channels) for blocks in heads)

    def forward(self, image: Tensor, joined: Tensor) -> list[Tensor]:
        image = self.image(image)
        cloud = self.cloud(joined)
        both = torch.cat([image, cloud], 1)
        local = torch.cat([both, self.of_image(image), self.of_cloud(cloud)], 1)
        pooled = self.of_both(both).mean((2, 3), keepdim=True)
        logits, keypoint_offsets, centre_offsets = (head(local, pooled) for head in self.heads)
        return [logits, torch.cat([keypoint_offsets, centre_offsets], 1)]


class _Head(nn.Module):
    """A head in which the pooled features only shift the first bias, as all points share them."""

    def __init__(self, blocks: Any, local_channels: int) -> None:
        super().__init__()
        first, *middle, last = blocks
        weight, bias = _folded(first)
        self.local = pointwise(weight[:, :local_channels])
        self.shift = pointwise(weight[:, local_channels:], bias)
        self.rest = nn.Sequential(*_mlp(middle), pointwise(*_folded(last)))

    def forward(self, local: Tensor, pooled: Tensor) -> Tensor:
        return self.rest((self.local(local) + self.shift(pooled)).relu())


def _folded(block: Any) -> tuple[Tensor, Tensor]:
    """Return the matrix and bias of a convolution, with any norm that follows it folded in."""
    layer = getattr(block, "conv", block)
    if hasattr(block, "normlayer"):
        layer = fuse_conv_bn_eval(layer, block.normlayer.bn)
    return layer.weight.flatten(1), layer.bias


def _mlp(blocks: Iterable[Any], order: Sequence[int] | None = None) -> nn.Sequential:
    """Return the blocks as padded 1x1 convolutions, with a ReLU after each.

    `order` gives the original's channel for each input of the first, or `_PADDING`.
    """
    layers: list[nn.Module] = []
    for index, block in enumerate(blocks):
        weight, bias = _folded(block)
        if order and index == 0:
            # `_PADDING` selects the last column, which is the one of zeros that is added here.
            weight = functional.pad(weight, (0, 1))[:, order]
        layers += [padded(pointwise(weight, bias)), nn.ReLU()]
    return nn.Sequential(*layers)


def _colour_order(network: Pvn3d) -> list[int]:
    """Return the original's channels of blue, green and red, since the stages always take BGR."""
    return [2, 1, 0] if network.config.variant == "ycb" else [0, 1, 2]


def _point_order(network: Pvn3d, first: int) -> list[int]:
    """Return the original's channel for each of `point_features`, if its own start at `first`."""
    colour = [first + channel for channel in _colour_order(network)]
    normal = [first + 3, first + 4, first + 5]
    return [*colour, *normal, _PADDING, _PADDING]


def _pooling_matrix(cells: int, height: int, width: int) -> Tensor:
    """Return [cell, pixel], which averages a map into a square of that many cells a side."""
    down = functional.adaptive_avg_pool1d(torch.eye(height), cells).T
    across = functional.adaptive_avg_pool1d(torch.eye(width), cells).T
    return torch.kron(down.contiguous(), across.contiguous())


def _spreading_matrix(cells: int, height: int, width: int) -> Tensor:
    """Return [cell, pixel], which enlarges a square of cells bilinearly to the map's size."""
    impulses = torch.eye(cells**2).reshape(1, -1, cells, cells)
    spread = functional.interpolate(impulses, (height, width), mode="bilinear")
    return spread[0].flatten(1)
