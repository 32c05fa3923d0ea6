"""PVN3D's weights under the official key names. pvn3d_stages.py arranges them for running."""

from collections.abc import Sequence
from itertools import pairwise

from torch import nn

from bev_perception.networks.layers import conv, named, norm_relu
from bev_perception.networks.resnet import ResNet
from bev_perception.pvn3d.config import Pvn3dConfig
from bev_perception.results.poses.objects import KEYPOINTS

PYRAMID = 1, 2, 3, 6
UNUSED = "cnn.model.feats.fc.", "cnn.model.classifier.", "cnn.model.final_seg."
"""Checkpoints hold these too."""


def _unit(convolution: nn.Conv1d | nn.Conv2d) -> nn.Sequential:
    norm = nn.BatchNorm1d if isinstance(convolution, nn.Conv1d) else nn.BatchNorm2d
    return named(
        conv=convolution, normlayer=named(bn=norm(convolution.out_channels)), relu=nn.ReLU()
    )


def _shared_mlp(widths: Sequence[int]) -> nn.Sequential:
    pairs = enumerate(pairwise(widths))
    return named(**{f"layer{index}": _unit(conv(*pair, 1)) for index, pair in pairs})


def _head(widths: Sequence[int], outputs: int) -> nn.Sequential:
    units = (_unit(nn.Conv1d(a, b, 1, bias=False)) for a, b in pairwise(widths))
    return nn.Sequential(*units, named(conv=nn.Conv1d(widths[-1], outputs, 1)))


def _up(inputs: int, outputs: int) -> nn.Sequential:
    double = nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True)
    convolution, norm, _ = norm_relu(conv(inputs, outputs, 3, bias=True))
    return named(conv=nn.Sequential(double, convolution, norm, nn.PReLU()))


class Pvn3d(nn.Module):
    def __init__(self, config: Pvn3dConfig) -> None:
        super().__init__()
        self.config, c = config, config.channels
        pools = (nn.Sequential(nn.AdaptiveAvgPool2d(n), conv(8 * c, 8 * c, 1)) for n in PYRAMID)
        image_branch = named(
            feats=ResNet(config.backbone_blocks, c, basic=True, strides=(1, 2, 1, 1)),
            psp=named(stages=nn.ModuleList(pools), bottleneck=conv(40 * c, 16 * c, 1, bias=True)),
            up_1=_up(16 * c, 4 * c),
            up_2=_up(4 * c, c),
            up_3=_up(c, c),
            final=nn.Sequential(conv(c, 2 * c, 1, bias=True)),
        )
        self.cnn = named(model=image_branch)

        levels = config.levels
        own = [6, *(sum(widths[-1] for widths in level.widths) for level in levels)]
        known = [*(level.propagated for level in levels[1:]), own[-1]]
        abstractions = (
            named(mlps=nn.ModuleList(_shared_mlp([3 + inputs, *w]) for w in level.widths))
            for inputs, level in zip(own, levels, strict=False)
        )
        propagations = (
            named(mlp=_shared_mlp([a + b, level.propagated, level.propagated]))
            for a, b, level in zip(known, own, levels, strict=False)
        )
        self.pointnet2 = named(
            SA_modules=nn.ModuleList(abstractions), FP_modules=nn.ModuleList(propagations)
        )

        assert levels[0].propagated == 2 * c
        self.rgbd_feat = named(
            conv2_rgb=nn.Conv1d(2 * c, 4 * c, 1),
            conv2_cld=nn.Conv1d(2 * c, 4 * c, 1),
            conv3=nn.Conv1d(4 * c, 8 * c, 1),
            conv4=nn.Conv1d(8 * c, 16 * c, 1),
        )
        self.SEG_layer = _head([28 * c, 16 * c, 8 * c, 2 * c], len(config.objects) + 1)
        self.KpOF_layer = _head([28 * c, 16 * c, 8 * c, 4 * c], 3 * KEYPOINTS)
        self.CtrOf_layer = _head([28 * c, 16 * c, 8 * c, 2 * c], 3)
