"""BEVDet's image neck, and the two networks that give depth and context.

Layers are named as in the official checkpoints.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.geometry import CAMERA_DESCRIPTOR_SIZE
from bev_perception.networks.layers import BasicBlock, conv, named, norm_relu


class ImageNeck(nn.Module):
    """A feature pyramid that adds the backbone's last level to the one before it."""

    def __init__(self, inputs: list[int], outputs: int) -> None:
        super().__init__()
        self.lateral_convs = nn.ModuleList(
            named(conv=conv(channels, outputs, 1, bias=True)) for channels in inputs
        )
        self.fpn_convs = nn.Sequential(named(conv=conv(outputs, outputs, 3, bias=True)))

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        fine_conv, coarse_conv = self.lateral_convs
        upsampled = functional.interpolate(coarse_conv(coarse), scale_factor=2)
        return self.fpn_convs(fine_conv(fine) + upsampled)


class PlainDepthNet(nn.Conv2d):
    """One convolution that gives both depth logits and context. It ignores the descriptors."""

    def __init__(self, config: BevDetConfig) -> None:
        super().__init__(config.neck_channels, config.depth_bins + config.bev_channels, 1)
        self._bins = config.depth_bins

    def forward(  # type: ignore[override]
        self, neck: Tensor, descriptors: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        both = super().forward(neck)
        return both[:, : self._bins], both[:, self._bins :]


class Aspp(nn.Module):
    """Atrous spatial pyramid pooling: four dilated convolutions and the average, joined."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.aspp1 = _atrous_branch(channels, width, kernel=1, dilation=1)
        self.aspp2 = _atrous_branch(channels, width, kernel=3, dilation=6)
        self.aspp3 = _atrous_branch(channels, width, kernel=3, dilation=12)
        self.aspp4 = _atrous_branch(channels, width, kernel=3, dilation=18)
        # Checkpoints count the pooling as layer 0.
        self.global_avg_pool = nn.Sequential(nn.Identity(), *norm_relu(conv(channels, width, 1)))
        self.conv1 = conv(5 * width, channels, 1)
        self.bn1 = nn.BatchNorm2d(channels)

    def forward(self, features: Tensor) -> Tensor:
        local = [branch(features) for branch in (self.aspp1, self.aspp2, self.aspp3, self.aspp4)]
        average = self.global_avg_pool(features.mean((2, 3), keepdim=True))
        # Unlike expand, this exports with no arithmetic on the batch size.
        overall = functional.interpolate(average, scale_factor=tuple(features.shape[2:]))
        joined = torch.cat([*local, overall], 1)
        return self.bn1(self.conv1(joined)).relu()


class CameraAwareDepthNet(nn.Module):
    """A network for depth logits and context, whose channels the camera's descriptor gates."""

    def __init__(self, config: BevDetConfig) -> None:
        super().__init__()
        channels = config.neck_channels
        self.bn = nn.BatchNorm1d(CAMERA_DESCRIPTOR_SIZE)
        self.reduce_conv = nn.Sequential(*norm_relu(conv(channels, channels, 3, bias=True)))

        self.context_mlp = _descriptor_mlp(channels)
        self.context_se = _excitation(channels)
        self.context_conv = conv(channels, config.bev_channels, 1, bias=True)

        self.depth_mlp = _descriptor_mlp(channels)
        self.depth_se = _excitation(channels)
        self.depth_conv = nn.Sequential(
            BasicBlock(channels, channels),
            BasicBlock(channels, channels),
            BasicBlock(channels, channels),
            Aspp(channels, config.aspp_channels),
            conv(channels, config.depth_bins, 1, bias=True),
        )

    def forward(self, neck: Tensor, descriptors: Tensor) -> tuple[Tensor, Tensor]:
        features = self.reduce_conv(neck)
        camera = self.bn(descriptors)
        depth_gate = self.depth_se(self.depth_mlp(camera)[..., None, None])
        context_gate = self.context_se(self.context_mlp(camera)[..., None, None])
        depth_logits = self.depth_conv(features * depth_gate)
        context = self.context_conv(features * context_gate)
        return depth_logits, context


def _atrous_branch(inputs: int, outputs: int, kernel: int, dilation: int) -> nn.Module:
    return named(
        atrous_conv=conv(inputs, outputs, kernel, dilation=dilation),
        bn=nn.BatchNorm2d(outputs),
        relu=nn.ReLU(),
    )


def _descriptor_mlp(channels: int) -> nn.Module:
    """Return the layers that turn a camera's descriptor into one value for each channel."""
    return named(
        fc1=nn.Linear(CAMERA_DESCRIPTOR_SIZE, channels),
        relu=nn.ReLU(),
        fc2=nn.Linear(channels, channels),
    )


def _excitation(channels: int) -> nn.Module:
    """Return the layers that turn those values into gates between 0 and 1."""
    return named(
        conv_reduce=conv(channels, channels, 1, bias=True),
        relu=nn.ReLU(),
        conv_expand=conv(channels, channels, 1, bias=True),
        gate=nn.Sigmoid(),
    )
