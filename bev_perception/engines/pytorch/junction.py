"""The end of one of ResNet's first bottlenecks and the start of the next, for junction.cu."""

import torch
from torch import Tensor

WIDENING = 256, 64, 1, 1
NARROWINGS = (64, 256, 1, 1), (128, 256, 1, 1)
SHARED_BYTES = 96 << 10
"""The most that their weights take. Later bottlenecks' would not fit in shared memory."""


def junction_weights(*weights: Tensor) -> Tensor:
    """Of 1x1 convolutions, in the order in which the kernel's lanes take them."""
    blocks = (each.reshape(len(each) // 32, 4, 4, 2, -1, 32) for each in weights)
    return torch.cat([each.permute(0, 4, 2, 1, 3, 5).flatten() for each in blocks])


def wide_map(both: Tensor) -> Tensor:
    """Of what `Kernels.junction` returns."""
    return both[:4].view(*both.shape[1:4], -1).permute(0, 3, 1, 2)


def next_map(both: Tensor) -> Tensor:
    return both[4:].view(*both.shape[1:4], -1).permute(0, 3, 1, 2)
