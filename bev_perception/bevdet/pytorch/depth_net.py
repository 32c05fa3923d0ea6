"""BEVDet's image neck, and the two networks that give depth and context."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.geometry import CAMERA_DESCRIPTOR_SIZE
from bev_perception.networks.layers import BasicBlock, conv, named, norm_relu


class ImageNeck(nn.Module):
    def __init__(self, inputs: list[int], outputs: int) -> None:
        super().__init__()
        self.lateral_convs = nn.ModuleList(
            named(conv=conv(channels, outputs, 1, bias=True)) for channels in inputs
        )
        self.fpn_convs = nn.Sequential(named(conv=conv(outputs, outputs, 3, bias=True)))

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        upsampled = functional.interpolate(self.lateral_convs[1](coarse), scale_factor=2)
        return self.fpn_convs(self.lateral_convs[0](fine) + upsampled)


class PlainDepthNet(nn.Conv2d):
    def __init__(self, config: BevDetConfig) -> None:
        super().__init__(config.neck_channels, config.depth_bins + config.bev_channels, 1)
        self._bins = config.depth_bins

    def forward(  # type: ignore[override]
        self, neck: Tensor, descriptors: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        both = super().forward(neck)
        return both[:, : self._bins], both[:, self._bins :]


class Aspp(nn.Module):
    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.aspp1, self.aspp2, self.aspp3, self.aspp4 = (
            named(
                atrous_conv=conv(channels, width, kernel, dilation=dilation),
                bn=nn.BatchNorm2d(width),
                relu=nn.ReLU(),
            )
            for kernel, dilation in ((1, 1), (3, 6), (3, 12), (3, 18))
        )
        # Checkpoints count the pooling as layer 0.
        self.global_avg_pool = nn.Sequential(nn.Identity(), *norm_relu(conv(channels, width, 1)))
        self.conv1, self.bn1 = conv(5 * width, channels, 1), nn.BatchNorm2d(channels)

    def forward(self, x: Tensor) -> Tensor:
        local = [branch(x) for branch in (self.aspp1, self.aspp2, self.aspp3, self.aspp4)]
        average = self.global_avg_pool(x.mean((2, 3), keepdim=True))
        # Unlike expand, this exports with no arithmetic on the batch size.
        overall = functional.interpolate(average, scale_factor=tuple(x.shape[2:]))
        return self.bn1(self.conv1(torch.cat([*local, overall], 1))).relu()


class CameraAwareDepthNet(nn.Module):
    def __init__(self, config: BevDetConfig) -> None:
        super().__init__()
        channels = config.neck_channels
        self.bn = nn.BatchNorm1d(CAMERA_DESCRIPTOR_SIZE)
        self.reduce_conv = nn.Sequential(*norm_relu(conv(channels, channels, 3, bias=True)))
        self.context_mlp, self.context_se = _gate_layers(channels)
        self.context_conv = conv(channels, config.bev_channels, 1, bias=True)
        self.depth_mlp, self.depth_se = _gate_layers(channels)
        self.depth_conv = nn.Sequential(
            *(BasicBlock(channels, channels) for _ in range(3)),
            Aspp(channels, config.aspp_channels),
            conv(channels, config.depth_bins, 1, bias=True),
        )

    def forward(self, neck: Tensor, descriptors: Tensor) -> tuple[Tensor, Tensor]:
        x, camera = self.reduce_conv(neck), self.bn(descriptors)
        depth_gate = self.depth_se(self.depth_mlp(camera)[..., None, None])
        context_gate = self.context_se(self.context_mlp(camera)[..., None, None])
        return self.depth_conv(x * depth_gate), self.context_conv(x * context_gate)


def _gate_layers(channels: int) -> tuple[nn.Module, nn.Module]:
    mlp = named(
        fc1=nn.Linear(CAMERA_DESCRIPTOR_SIZE, channels),
        relu=nn.ReLU(),
        fc2=nn.Linear(channels, channels),
    )
    excitation = named(
        conv_reduce=conv(channels, channels, 1, bias=True),
        relu=nn.ReLU(),
        conv_expand=conv(channels, channels, 1, bias=True),
        gate=nn.Sigmoid(),
    )
    return mlp, excitation
