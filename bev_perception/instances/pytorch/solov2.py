"""SOLOv2 with mmdet's key names, and its three stages."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from bev_perception.instances.config import STRIDES, InstanceConfig
from bev_perception.instances.pytorch.pyramid import backbone, for_bgr, pyramid
from bev_perception.networks.layers import conv, named, padded

_COORDINATES = 2
"""The channels of x and y that follow the features in the inputs of some layers."""
PADDED_COORDINATES = 8
"""The channels that those take in a stage, where zeros follow them."""
_COARSEST_LEVEL = len(STRIDES) - 1
"""The level whose mask branch takes coordinates."""
_NORM_GROUPS = 32


class SoloV2(nn.Module):
    """The layers of SOLOv2. Two methods are stages, and `DynamicConvolution` is the third."""

    def __init__(self, config: InstanceConfig) -> None:
        super().__init__()
        self.config = config
        self.backbone = backbone(config)
        self.neck: Any = _neck(self.backbone.channels, config.pyramid_channels)
        self.mask_head: Any = named(
            cls_convs=_tower(config.pyramid_channels, config),
            kernel_convs=_tower(config.pyramid_channels + _COORDINATES, config),
            conv_cls=conv(config.tower_channels, len(config.classes), 3, bias=True),
            conv_kernel=conv(config.tower_channels, config.mask_channels, 3, bias=True),
            mask_feature_head=_mask_feature_head(config),
        )

    def for_export(self) -> "SoloV2":
        """Return a copy that takes BGR, with coordinates and classes padded to eight channels."""
        copy = deepcopy(self).eval()
        copy.backbone = for_bgr(self.backbone)
        head = copy.mask_head
        coarsest_branch = head.mask_feature_head.convs_all_levels[_COARSEST_LEVEL]
        inputs = self.config.pyramid_channels + PADDED_COORDINATES
        for block in (head.cls_convs[0], head.kernel_convs[0], coarsest_branch[0]):
            block.conv = padded(block.conv, inputs=inputs)
        head.conv_cls = padded(head.conv_cls)
        return copy

    def features_stage(self, images: Tensor, coordinates: Tensor) -> list[Tensor]:
        """Return the pyramid's levels, and the features that each mask's kernel multiplies."""
        levels = pyramid(self.backbone(images), self.neck.lateral_convs, self.neck.fpn_convs)
        head = self.mask_head.mask_feature_head
        inputs = [*levels[:-1], torch.cat([levels[-1], coordinates], 1)]
        branches = zip(head.convs_all_levels, inputs, strict=True)
        first, *others = (branch(level) for branch, level in branches)
        mask_features = head.conv_pred(sum(others, first))
        return [*levels, mask_features]

    def towers_stage(self, *grids: Tensor) -> list[Tensor]:
        """Return the logits and then the kernels of the first grid, of the second, and so on."""
        head = self.mask_head
        outputs = []
        for grid in grids:
            outputs.append(head.conv_cls(_run_tower(head.cls_convs, grid)))
            outputs.append(head.conv_kernel(_run_tower(head.kernel_convs, grid)))
        return outputs


class DynamicConvolution(nn.Module):
    """The stage that applies each kernel to the mask features, giving logits [mask, pixel]."""

    def forward(self, kernels: Tensor, features: Tensor) -> list[Tensor]:
        return [kernels @ features.transpose(1, 2)]


def _run_tower(tower: Any, grid: Tensor) -> Tensor:
    """Run a tower on a grid, leaving out the grid's coordinates if the tower takes none."""
    channels = tower[0].conv.in_channels
    if grid.shape[1] != channels:
        grid = grid[:, :channels]
    return tower(grid)


def _neck(backbone_widths: Sequence[int], width: int) -> nn.Sequential:
    """Return the convolutions of the feature pyramid."""
    laterals = [named(conv=conv(inputs, width, 1, bias=True)) for inputs in backbone_widths]
    outputs = [named(conv=conv(width, width, 3, bias=True)) for _ in backbone_widths]
    return named(lateral_convs=nn.ModuleList(laterals), fpn_convs=nn.ModuleList(outputs))


def _tower(inputs: int, config: InstanceConfig) -> nn.Sequential:
    """Return the blocks that come before a grid's logits or its kernels."""
    width = config.tower_channels
    first = _block(inputs, width)
    others = [_block(width, width) for _ in range(config.tower_depth - 1)]
    return nn.Sequential(first, *others)


def _mask_feature_head(config: InstanceConfig) -> nn.Sequential:
    """Return a branch for each level, and the block that makes mask features of their sum."""
    inputs = config.pyramid_channels
    width = inputs // 2
    branches = nn.ModuleList(_mask_branch(level, inputs, width) for level in range(len(STRIDES)))
    return named(convs_all_levels=branches, conv_pred=_block(width, config.mask_channels, 1))


def _mask_branch(level: int, inputs: int, width: int) -> nn.Sequential:
    """Return the layers that bring a level of the pyramid to the size of level 0."""
    if level == 0:
        return named(conv0=_block(inputs, width))
    if level == _COARSEST_LEVEL:
        inputs += _COORDINATES
    layers: dict[str, nn.Module] = {}
    for step in range(level):
        layers[f"conv{step}"] = _block(inputs if step == 0 else width, width)
        layers[f"upsample{step}"] = nn.Upsample(scale_factor=2, mode="bilinear")
    return named(**layers)


def _block(inputs: int, outputs: int, kernel: int = 3) -> nn.Sequential:
    """Return a convolution, followed by a group norm and a ReLU."""
    return named(
        conv=conv(inputs, outputs, kernel), gn=nn.GroupNorm(_NORM_GROUPS, outputs), relu=nn.ReLU()
    )
