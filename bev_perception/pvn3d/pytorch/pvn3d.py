"""PVN3D's weights under the official key names. stages.py arranges them for running."""

from collections.abc import Sequence
from itertools import pairwise

from torch import nn

from bev_perception.networks.layers import conv, named, norm_relu
from bev_perception.networks.resnet import ResNet
from bev_perception.pvn3d.config import POINT_FEATURES, Level, Pvn3dConfig
from bev_perception.results.poses.objects import KEYPOINTS

PYRAMID = 1, 2, 3, 6
"""The cells along each side of the pooled maps of the image branch's pyramid."""
UNUSED = "cnn.model.feats.fc.", "cnn.model.classifier.", "cnn.model.final_seg."
"""The prefixes of keys that checkpoints hold, and that no output depends on."""


class Pvn3d(nn.Module):
    """The layers of PVN3D: an image branch, a cloud branch, their fusion and three heads."""

    def __init__(self, config: Pvn3dConfig) -> None:
        super().__init__()
        self.config = config
        unit = config.channels
        self.cnn = named(model=_image_branch(config))
        self.pointnet2 = _cloud_branch(config.levels)

        assert config.levels[0].propagated == 2 * unit
        self.rgbd_feat = named(
            conv2_rgb=nn.Conv1d(2 * unit, 4 * unit, 1),
            conv2_cld=nn.Conv1d(2 * unit, 4 * unit, 1),
            conv3=nn.Conv1d(4 * unit, 8 * unit, 1),
            conv4=nn.Conv1d(8 * unit, 16 * unit, 1),
        )

        # The heads give each point's logits, and its offsets from the keypoints and the centre.
        first_widths = 28 * unit, 16 * unit, 8 * unit
        self.SEG_layer = _head([*first_widths, 2 * unit], len(config.objects) + 1)
        self.KpOF_layer = _head([*first_widths, 4 * unit], 3 * KEYPOINTS)
        self.CtrOf_layer = _head([*first_widths, 2 * unit], 3)


def _image_branch(config: Pvn3dConfig) -> nn.Sequential:
    """Return PSPNet: a ResNet of stride 8, pyramid pooling, and three doublings."""
    unit = config.channels
    backbone = ResNet(config.backbone_blocks, unit, basic=True, strides=(1, 2, 1, 1))
    pools = nn.ModuleList(
        nn.Sequential(nn.AdaptiveAvgPool2d(cells), conv(8 * unit, 8 * unit, 1)) for cells in PYRAMID
    )
    return named(
        feats=backbone,
        psp=named(stages=pools, bottleneck=conv(40 * unit, 16 * unit, 1, bias=True)),
        up_1=_doubling(16 * unit, 4 * unit),
        up_2=_doubling(4 * unit, unit),
        up_3=_doubling(unit, unit),
        final=nn.Sequential(conv(unit, 2 * unit, 1, bias=True)),
    )


def _doubling(inputs: int, outputs: int) -> nn.Sequential:
    """Return the layers that double a map's sides and then convolve it."""
    upsample = nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True)
    convolution, norm, _ = norm_relu(conv(inputs, outputs, 3, bias=True))
    return named(conv=nn.Sequential(upsample, convolution, norm, nn.PReLU()))


def _cloud_branch(levels: Sequence[Level]) -> nn.Sequential:
    """Return PointNet++: an abstraction and a propagation for each level."""
    # Level i takes features of width i of this list, and gives those of width i + 1.
    feature_widths = [POINT_FEATURES]
    abstractions = nn.ModuleList()
    for level in levels:
        inputs = 3 + feature_widths[-1]  # A neighbour also brings its offset from the centre.
        scales = nn.ModuleList(_shared_mlp([inputs, *widths]) for widths in level.widths)
        abstractions.append(named(mlps=scales))
        feature_widths.append(sum(widths[-1] for widths in level.widths))

    # Each level gets what the next one propagates, and the last gets its own abstraction.
    known_widths = [*(level.propagated for level in levels[1:]), feature_widths[-1]]
    propagations = nn.ModuleList()
    for index, level in enumerate(levels):
        inputs = known_widths[index] + feature_widths[index]
        propagations.append(named(mlp=_shared_mlp([inputs, level.propagated, level.propagated])))
    return named(SA_modules=abstractions, FP_modules=propagations)


def _shared_mlp(widths: Sequence[int]) -> nn.Sequential:
    """Return 1x1 convolutions from each width to the next, with their norms and ReLUs."""
    blocks = {
        f"layer{index}": _block(conv(inputs, outputs, 1))
        for index, (inputs, outputs) in enumerate(pairwise(widths))
    }
    return named(**blocks)


def _head(widths: Sequence[int], outputs: int) -> nn.Sequential:
    """Return blocks from each width to the next, and a plain convolution to the outputs."""
    blocks = [_block(nn.Conv1d(before, after, 1, bias=False)) for before, after in pairwise(widths)]
    return nn.Sequential(*blocks, named(conv=nn.Conv1d(widths[-1], outputs, 1)))


def _block(convolution: nn.Conv1d | nn.Conv2d) -> nn.Sequential:
    """Return the convolution, followed by a batch norm and a ReLU."""
    norm_class = nn.BatchNorm1d if isinstance(convolution, nn.Conv1d) else nn.BatchNorm2d
    norm = named(bn=norm_class(convolution.out_channels))
    return named(conv=convolution, normlayer=norm, relu=nn.ReLU())
