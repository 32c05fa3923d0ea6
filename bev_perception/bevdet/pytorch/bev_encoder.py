"""BEVDet's networks on the ground plane."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from bev_perception.networks.layers import BasicBlock, conv, conv_module, norm_relu

REGRESSED = {"reg": 2, "height": 1, "dim": 3, "rot": 2, "vel": 2}


class BevResNet(nn.Module):
    def __init__(self, channels: Sequence[int], stride: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Sequential(
                BasicBlock(inputs, outputs, stride, conv(inputs, outputs, 3, stride, bias=True)),
                BasicBlock(outputs, outputs),
            )
            for inputs, outputs in pairwise(channels)
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        return [x := layer(x) for layer in self.layers]


class BevNeck(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        wide = 2 * outputs
        self.up4 = nn.UpsamplingBilinear2d(scale_factor=4)
        self.conv = nn.Sequential(
            *norm_relu(conv(inputs, wide, 3)), *norm_relu(conv(wide, wide, 3))
        )
        self.up2 = nn.Sequential(
            nn.UpsamplingBilinear2d(scale_factor=2),
            *norm_relu(conv(wide, outputs, 3)),
            conv(outputs, outputs, 1, bias=True),
        )

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        return self.up2(self.conv(torch.cat([fine, self.up4(coarse)], 1)))


class CenterHead(nn.Module):
    def __init__(self, inputs: int, width: int, classes: int) -> None:
        super().__init__()
        self.shared_conv = conv_module(inputs, width)
        branches = {
            name: nn.Sequential(conv_module(width, width), conv(width, outputs, 3, bias=True))
            for name, outputs in (REGRESSED | {"heatmap": classes}).items()
        }
        self.task_heads = nn.ModuleList([nn.ModuleDict(branches)])

    def branch(self, name: str) -> nn.Module:
        return self.task_heads.get_submodule(f"0.{name}")

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        shared = self.shared_conv(features)
        regression = torch.cat([self.branch(name)(shared) for name in REGRESSED], 1)
        return self.branch("heatmap")(shared), regression


class MergedCenterHead(nn.Module):
    """The same function for inference: two wide convolutions in place of twelve narrow ones."""

    @torch.no_grad()
    def __init__(self, head: CenterHead) -> None:
        super().__init__()
        self.shared_conv = head.shared_conv
        branches = [head.branch(name) for name in (*REGRESSED, "heatmap")]

        def joined(key: str) -> Tensor:
            return torch.cat([branch.state_dict()[key] for branch in branches])

        hidden, width = joined("0.conv.weight").shape[:2]
        self.hidden = conv_module(width, hidden)
        keys = [key for key in self.hidden.state_dict() if "num_batches" not in key]
        self.hidden.load_state_dict({key: joined(f"0.{key}") for key in keys})
        self._outputs = len(joined("1.bias"))
        # Tensor cores want channels in eights.
        self.last = conv(hidden, self._outputs + -self._outputs % 8, 3, bias=True)
        taps = zip(
            *(b.get_parameter("1.weight").flatten(2).unbind(2) for b in branches), strict=True
        )
        weight = torch.stack([torch.block_diag(*blocks) for blocks in taps], 2)
        self.last.weight.zero_()[: self._outputs] = weight.unflatten(2, (3, 3))
        self.last.get_parameter("bias").zero_()[: self._outputs] = joined("1.bias")

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        maps, regressed = (
            self.last(self.hidden(self.shared_conv(features))),
            sum(REGRESSED.values()),
        )
        return maps[:, regressed : self._outputs], maps[:, :regressed]
