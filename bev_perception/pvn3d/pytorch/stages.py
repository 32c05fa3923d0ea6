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
from bev_perception.pvn3d.pytorch.pvn3d import PYRAMID, Pvn3d


def _folded(unit: Any) -> tuple[Tensor, Tensor]:
    """The matrix and bias of a convolution, with any norm that follows it."""
    layer = getattr(unit, "conv", unit)
    if hasattr(unit, "normlayer"):
        layer = fuse_conv_bn_eval(layer, unit.normlayer.bn)
    return layer.weight.flatten(1), layer.bias


def _mlp(units: Iterable[Any], order: Sequence[int] | None = None) -> nn.Sequential:
    """With a ReLU after each unit. `order` gives the original's channel for each input, or -1."""
    layers: list[nn.Module] = []
    for weight, bias in map(_folded, units):
        if order and not layers:
            weight = functional.pad(weight, (0, 1))[:, order]
        layers += [padded(pointwise(weight, bias)), nn.ReLU()]
    return nn.Sequential(*layers)


def _colour_order(network: Pvn3d) -> list[int]:
    """The stages always take BGR."""
    return [2, 1, 0] if network.config.variant == "ycb" else [0, 1, 2]


def _point_order(network: Pvn3d, first: int) -> list[int]:
    """Of the features of ops/gather_points.py, if the original has them from `first` on."""
    return [*(first + channel for channel in (*_colour_order(network), 3, 4, 5)), -1, -1]


class TapsStage(nn.Module):
    """The nine products of a doubling's convolution. See ops/doubled_taps.py."""

    def __init__(self, network: Pvn3d, index: int) -> None:
        super().__init__()
        layers: Any = network.get_submodule(f"cnn.model.up_{index}.conv")
        folded: Any = fuse_conv_bn_eval(layers[1], layers[2])
        bias = functional.pad(folded.bias, [4 * len(folded.bias)] * 2)  # On the middle tap.
        self.products = pointwise(folded.weight.permute(2, 3, 0, 1).flatten(0, 2), bias)

    def forward(self, doubled: Tensor) -> list[Tensor]:
        return [self.products(doubled)]


class ImageStage(nn.Module):
    """Up to the first doubling. The pyramid's part of the bottleneck takes only 50 cells."""

    def __init__(self, network: Pvn3d) -> None:
        super().__init__()
        branch: Any = deepcopy(network.cnn[0])
        self.backbone, self.up = branch.feats, TapsStage(network, 1)
        self.backbone.conv1.weight.data = self.backbone.conv1.weight[:, _colour_order(network)]
        bottleneck, bias = _folded(branch.psp.bottleneck)
        *shares, direct = bottleneck.chunk(len(PYRAMID) + 1, dim=1)
        self.direct = pointwise(direct, bias)
        mixes = [
            share @ _folded(s[1])[0] for share, s in zip(shares, branch.psp.stages, strict=True)
        ]
        self.mixes = nn.ParameterList(mix.T.contiguous() for mix in mixes)

        width, height = (side // 8 for side in network.config.input_size)
        pooling, spreading = [], []
        for cells in PYRAMID:
            down, across = (
                functional.adaptive_avg_pool1d(torch.eye(side), cells).T for side in (height, width)
            )
            pooling.append(torch.kron(down.contiguous(), across.contiguous()))
            impulses = torch.eye(cells**2).reshape(1, -1, cells, cells)
            spread = functional.interpolate(impulses, (height, width), mode="bilinear")
            spreading.append(spread[0].flatten(1))
        self.pooling = nn.Parameter(torch.cat(pooling))
        self.spreading = nn.Parameter(torch.cat(spreading).T.contiguous())

    def forward(self, colour: Tensor) -> list[Tensor]:
        features = self.backbone(colour)[-1]
        _, channels, height, width = features.shape
        pooled = self.pooling @ features.permute(0, 2, 3, 1).reshape(-1, height * width, channels)
        mixed, start = [], 0
        for cells, mix in zip(PYRAMID, self.mixes, strict=True):
            mixed.append(pooled[:, start : start + cells**2] @ mix)
            start += cells**2
        context = (self.spreading @ torch.cat(mixed, 1)).reshape(-1, height, width, 2 * channels)
        return self.up((self.direct(features) + context.permute(0, 3, 1, 2)).relu())


class AbstractionStage(nn.Module):
    def __init__(self, network: Pvn3d, level: int) -> None:
        super().__init__()
        scales: Any = network.get_submodule(f"pointnet2.SA_modules.{level}.mlps")
        channels = scales[0][0].conv.in_channels
        features = range(3, channels) if level else _point_order(network, 3)
        self.near, self.far = (_mlp(units, [*features, 0, 1, 2]) for units in scales)

    def forward(self, near: Tensor, far: Tensor) -> list[Tensor]:
        maxima = [x.amax(3, keepdim=True) for x in (self.near(near), self.far(far))]
        return [torch.cat(maxima, 1)]


class PropagationStage(nn.Module):
    def __init__(self, network: Pvn3d, level: int) -> None:
        super().__init__()
        units: Any = network.get_submodule(f"pointnet2.FP_modules.{level}.mlp")
        known = units[0].conv.in_channels - 6
        self.mlp = _mlp(units, None if level else [*range(known), *_point_order(network, known)])

    def forward(self, joined: Tensor) -> list[Tensor]:
        return [self.mlp(joined)]


class _Head(nn.Module):
    """The pooled features are the same for all points, so they only shift the first bias."""

    def __init__(self, units: Any, local_channels: int) -> None:
        super().__init__()
        weight, bias = _folded(units[0])
        self.local = pointwise(weight[:, :local_channels])
        self.shift = pointwise(weight[:, local_channels:], bias)
        self.rest = nn.Sequential(*_mlp(units[1:-1]), pointwise(*_folded(units[-1])))

    def forward(self, local: Tensor, pooled: Tensor) -> Tensor:
        return self.rest((self.local(local) + self.shift(pooled)).relu())


class HeadsStage(nn.Module):
    """The ends of both branches, at the chosen points alone, then their fusion and the heads."""

    def __init__(self, network: Pvn3d) -> None:
        super().__init__()
        self.image = network.get_submodule("cnn.model.final.0")
        self.cloud = PropagationStage(network, 0).mlp
        of_image, of_cloud, *of_both = network.rgbd_feat
        self.of_image, self.of_cloud, self.of_both = (
            _mlp([of_image]),
            _mlp([of_cloud]),
            _mlp(of_both),
        )
        heads = network.SEG_layer, network.KpOF_layer, network.CtrOf_layer
        self.heads = nn.ModuleList(_Head(units, 12 * network.config.channels) for units in heads)

    def forward(self, image: Tensor, joined: Tensor) -> list[Tensor]:
        image, cloud = self.image(image), self.cloud(joined)
        both = torch.cat([image, cloud], 1)
        local = torch.cat([both, self.of_image(image), self.of_cloud(cloud)], 1)
        pooled = self.of_both(both).mean((2, 3), keepdim=True)
        logits, *offsets = (head(local, pooled) for head in self.heads)
        return [logits, torch.cat(offsets, 1)]
