"""BEVDet's networks on the ground plane. Layers are named as in the official checkpoints."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from bev_perception.networks.layers import BasicBlock, conv, conv_module, norm_relu

REGRESSED = {"reg": 2, "height": 1, "dim": 3, "rot": 2, "vel": 2}
"""The head's branches that regress a box, with their channels, in the order that `decode` reads."""
_CHANNEL_MULTIPLE = 8
"""The multiple of channels that tensor cores want."""


class BevResNet(nn.Module):
    """Levels of two residual blocks, each of which begins with the stride."""

    def __init__(self, channels: Sequence[int], stride: int) -> None:
        """`channels` holds those of the input, and then those of each level."""
        super().__init__()
        self.layers = nn.ModuleList()
        for inputs, outputs in pairwise(channels):
            shortcut = conv(inputs, outputs, 3, stride, bias=True)
            first = BasicBlock(inputs, outputs, stride, shortcut)
            second = BasicBlock(outputs, outputs)
            self.layers.append(nn.Sequential(first, second))

    def forward(self, features: Tensor) -> list[Tensor]:
        """Return the output of every level."""
        levels = []
        for layer in self.layers:
            features = layer(features)
            levels.append(features)
        return levels


class BevNeck(nn.Module):
    """The neck that joins the finest and the coarsest level, and enlarges them to the grid."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        wide = 2 * outputs
        self.up4 = nn.UpsamplingBilinear2d(scale_factor=4)
        self.conv = nn.Sequential(
            *norm_relu(conv(inputs, wide, 3)),
            *norm_relu(conv(wide, wide, 3)),
        )
        self.up2 = nn.Sequential(
            nn.UpsamplingBilinear2d(scale_factor=2),
            *norm_relu(conv(wide, outputs, 3)),
            conv(outputs, outputs, 1, bias=True),
        )

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        joined = torch.cat([fine, self.up4(coarse)], 1)
        return self.up2(self.conv(joined))


class CenterHead(nn.Module):
    """CenterPoint's head, which has a branch for the heatmap and one for each regressed value."""

    def __init__(self, inputs: int, width: int, classes: int) -> None:
        super().__init__()
        self.shared_conv = conv_module(inputs, width)
        branch_outputs = REGRESSED | {"heatmap": classes}
        branches = {
            name: nn.Sequential(conv_module(width, width), conv(width, outputs, 3, bias=True))
            for name, outputs in branch_outputs.items()
        }
        self.task_heads = nn.ModuleList([nn.ModuleDict(branches)])

    def branch(self, name: str) -> nn.Module:
        """Return a branch. Its layer 0 is the hidden one, and its layer 1 gives the outputs."""
        return self.task_heads.get_submodule(f"0.{name}")

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the heatmap's logits and the regression."""
        shared = self.shared_conv(features)
        regression = torch.cat([self.branch(name)(shared) for name in REGRESSED], 1)
        heatmap = self.branch("heatmap")(shared)
        return heatmap, regression


class MergedCenterHead(nn.Module):
    """A `CenterHead` for inference, with two wide convolutions in place of twelve narrow ones."""

    @torch.no_grad()
    def __init__(self, head: CenterHead) -> None:
        super().__init__()
        self.shared_conv = head.shared_conv
        branches = [head.branch(name) for name in (*REGRESSED, "heatmap")]

        hidden_channels, width = _joined(branches, "0.conv.weight").shape[:2]
        self.hidden = conv_module(width, hidden_channels)
        keys = [key for key in self.hidden.state_dict() if "num_batches" not in key]
        self.hidden.load_state_dict({key: _joined(branches, f"0.{key}") for key in keys})

        bias = _joined(branches, "1.bias")
        self._outputs = len(bias)
        padding = -self._outputs % _CHANNEL_MULTIPLE
        self.last = conv(hidden_channels, self._outputs + padding, 3, bias=True)
        self.last.weight.zero_()[: self._outputs] = _block_diagonal_weight(branches)
        self.last.get_parameter("bias").zero_()[: self._outputs] = bias

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the heatmap's logits and the regression."""
        maps = self.last(self.hidden(self.shared_conv(features)))
        regressed = sum(REGRESSED.values())
        return maps[:, regressed : self._outputs], maps[:, :regressed]


def _joined(branches: Sequence[nn.Module], key: str) -> Tensor:
    """Return the same tensor of every branch, joined along their output channels."""
    return torch.cat([branch.state_dict()[key] for branch in branches])


def _block_diagonal_weight(branches: Sequence[nn.Module]) -> Tensor:
    """Return one 3x3 weight in which each branch's outputs read only its own hidden channels."""
    taps_by_branch = [branch.get_parameter("1.weight").flatten(2).unbind(2) for branch in branches]
    taps = [torch.block_diag(*blocks) for blocks in zip(*taps_by_branch, strict=True)]
    return torch.stack(taps, 2).unflatten(2, (3, 3))
