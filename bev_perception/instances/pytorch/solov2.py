"""SOLOv2 with mmdet's key names, and its three stages."""

from collections import OrderedDict
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from bev_perception.instances.config import InstanceConfig
from bev_perception.instances.pytorch.pyramid import backbone, for_bgr, pyramid
from bev_perception.networks.layers import conv, named, padded


def _block(inputs: int, outputs: int, kernel: int = 3) -> nn.Sequential:
    return named(conv=conv(inputs, outputs, kernel), gn=nn.GroupNorm(32, outputs), relu=nn.ReLU())


def _tower(inputs: int, config: InstanceConfig) -> nn.Sequential:
    widths = [inputs, *[config.tower_channels] * (config.tower_depth - 1)]
    return nn.Sequential(*(_block(width, config.tower_channels) for width in widths))


def _mask_branch(level: int, inputs: int, width: int) -> nn.Sequential:
    """From that level of the pyramid up to the first."""
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    for step in range(max(level, 1)):
        layers[f"conv{step}"] = _block(width if step else inputs + 2 * (level == 3), width)
        if level:
            layers[f"upsample{step}"] = nn.Upsample(scale_factor=2, mode="bilinear")
    return nn.Sequential(layers)


class SoloV2(nn.Module):
    def __init__(self, config: InstanceConfig) -> None:
        super().__init__()
        self.config, width = config, config.pyramid_channels
        self.backbone = backbone(config)
        self.neck: Any = named(
            lateral_convs=nn.ModuleList(
                named(conv=conv(c, width, 1, bias=True)) for c in self.backbone.channels
            ),
            fpn_convs=nn.ModuleList(named(conv=conv(width, width, 3, bias=True)) for _ in range(4)),
        )
        self.mask_head: Any = named(
            cls_convs=_tower(width, config),
            kernel_convs=_tower(width + 2, config),
            conv_cls=conv(config.tower_channels, len(config.classes), 3, bias=True),
            conv_kernel=conv(config.tower_channels, config.mask_channels, 3, bias=True),
            mask_feature_head=named(
                convs_all_levels=nn.ModuleList(
                    _mask_branch(i, width, width // 2) for i in range(4)
                ),
                conv_pred=_block(width // 2, config.mask_channels, 1),
            ),
        )

    def for_export(self) -> "SoloV2":
        """A copy that takes BGR, with coordinates and classes padded to eight channels."""
        copy = deepcopy(self).eval()
        copy.backbone, head = for_bgr(self.backbone), copy.mask_head
        for block in (head.cls_convs[0], head.kernel_convs[0], head.mask_feature_head[0][3][0]):
            block.conv = padded(block.conv, inputs=self.config.pyramid_channels + 8)
        head.conv_cls = padded(head.conv_cls)
        return copy

    def features_stage(self, images: Tensor, coordinates: Tensor) -> list[Tensor]:
        """The pyramid's levels, and the features that each mask's kernel is multiplied with."""
        levels, (branches, last) = pyramid(self.backbone(images), *self.neck), self.mask_head[-1]
        inputs = *levels[:3], torch.cat([levels[3], coordinates], 1)
        first, *others = (branch(x) for branch, x in zip(branches, inputs, strict=True))
        return [*levels, last(sum(others, first))]

    def towers_stage(self, *grids: Tensor) -> list[Tensor]:
        """Each grid's logits, and then its kernels."""
        head = self.mask_head
        towers = (head.cls_convs, head.conv_cls), (head.kernel_convs, head.conv_kernel)
        return [
            last(tower(_first_channels(grid, tower[0].conv.in_channels)))
            for grid in grids
            for tower, last in towers
        ]


def _first_channels(x: Tensor, count: int) -> Tensor:
    return x if x.shape[1] == count else x[:, :count]


class DynamicConvolution(nn.Module):
    def forward(self, kernels: Tensor, features: Tensor) -> list[Tensor]:
        return [kernels @ features.transpose(1, 2)]
